/* Passes strings and a sequence through the header's helpers, and prints what comes back. */
#include <stdio.h>

#include "model.h"

int main(int argc, char **argv) {
    const char *words[] = {"caf\303\251", "", "dog"}, *keys[] = MODEL_OUTPUT_4_KEYS;
    char text[16];
    int64_t ends[3], count = 3, length = stepwell_pack_strings(words, 3, ends, text);
    float elements[] = {1, 2, 3};
    stepwell_item rows[] = {{0, 1, {1}}, {1, 1, {2}}};
    int64_t table_shape[] = {2, STEPWELL_ITEM_WORDS};
    stepwell_tensor outputs[MODEL_OUTPUT_COUNT], inputs[MODEL_INPUT_COUNT] = {
        {ends, STEPWELL_INT64, 1, &count},
        {text, STEPWELL_UINT8, 1, &length},
        {elements, STEPWELL_FLOAT32, 1, &count},
        {rows, STEPWELL_INT64, 2, table_shape},
    };

    model_context *context;
    if (argc < 2 || model_create(argv[1], 1, &context) || model_run(context, inputs, outputs)) return 1;
    for (int n = 0; n < outputs[0].shape[0]; n++) {
        int64_t size;
        const char *start = stepwell_string_at(&outputs[0], &outputs[1], n, &size);
        printf("%.*s\n", (int)size, start);
    }
    for (int n = 0; n < outputs[3].shape[0]; n++) {
        stepwell_tensor item = stepwell_item_at(&outputs[2], &outputs[3], n, sizeof(float));
        printf("%lld from %g\n", (long long)item.shape[0], *(const float *)item.data);
    }
    printf("%s %g\n", keys[1], ((const float *)outputs[4].data)[1]);

    ends[2] = 99;
    if (model_run(context, inputs, outputs)) puts(model_message(context));
    model_free(context);
    return 0;
}
