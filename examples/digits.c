/* Reads a digit with the exported model:
 *
 *     stepwell export examples/digits.onnx -o digits
 *     cc examples/digits.c digits/digits.o -Idigits -lm -pthread -o read_digit
 *     ./read_digit digits/digits.weights
 */
#include <stdio.h>

#include "digits.h"

static const char *const DRAWING[8] = {
    "..#####.",
    "..+++##.",
    ".....#+.",
    "..+####.",
    "..+##+..",
    "...#+...",
    "..+#....",
    "..#+....",
};

int main(int argc, char **argv) {
    float pixels[8][8];
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++)
            pixels[y][x] = DRAWING[y][x] == '#' ? 1.0f : DRAWING[y][x] == '+' ? 0.5f : 0.0f;

    const int64_t shape[] = {1, 1, 8, 8};
    stepwell_tensor image = {pixels, STEPWELL_FLOAT32, 4, shape}, result;
    digits_context *context;
    int status = digits_create(argc > 1 ? argv[1] : "digits.weights", 0, &context);
    if (status == STEPWELL_OK) status = digits_run(context, &image, &result);
    if (status == STEPWELL_OK) {
        const float *probabilities = (const float *)result.data;
        int best = 0;
        for (int digit = 1; digit < result.shape[1]; digit++)
            if (probabilities[digit] > probabilities[best]) best = digit;
        printf("It is a %d.\n", best);
    } else {
        fprintf(stderr, "error: %s\n", digits_message(context));
    }
    digits_free(context);
    return status;
}
