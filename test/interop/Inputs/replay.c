/* Calls the library "model" once for each request on stdin, and answers on stdout.
 * All numbers have 64 bits. A tensor is its type, rank, sizes, count of bytes, and bytes. A request
 * is the inputs. An answer is the status, and then the outputs, or the message's length and text. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static int64_t take(void) {
    int64_t number;
    return fread(&number, 8, 1, stdin) == 1 ? number : -1;
}

static void give(int64_t number) { fwrite(&number, 8, 1, stdout); }

static void give_bytes(const void *data, int64_t count) {
    give(count);
    fwrite(data, 1, count, stdout);
}

int main(int argc, char **argv) {
    model_context *context;
    int status = model_create(argv[1], atoi(argv[2]), &context);
    if (status) fprintf(stderr, "%s\n", model_message(context));
    for (int64_t calls = status ? 0 : take(); calls > 0; calls--) {
        stepwell_tensor inputs[MODEL_INPUT_COUNT], outputs[MODEL_OUTPUT_COUNT];
        int64_t shapes[MODEL_INPUT_COUNT][32];
        for (int i = 0; i < MODEL_INPUT_COUNT; i++) {
            inputs[i].type = take();
            inputs[i].rank = take();
            for (int axis = 0; axis < inputs[i].rank; axis++) shapes[i][axis] = take();
            size_t bytes = take();
            void *data = bytes ? malloc(bytes) : NULL;
            if (bytes && fread(data, 1, bytes, stdin) != bytes) return 99;
            inputs[i].data = data;
            inputs[i].shape = shapes[i];
        }
        int failure = model_run(context, inputs, outputs);
        for (int i = 0; i < MODEL_INPUT_COUNT; i++) free((void *)inputs[i].data);
        give(failure);
        if (failure) give_bytes(model_message(context), strlen(model_message(context)));
        for (int i = 0; !failure && i < MODEL_OUTPUT_COUNT; i++) {
            int64_t bytes = model_output(i)->element_bytes;
            give(outputs[i].type);
            give(outputs[i].rank);
            for (int axis = 0; axis < outputs[i].rank; axis++) {
                give(outputs[i].shape[axis]);
                bytes *= outputs[i].shape[axis];
            }
            give_bytes(outputs[i].data, bytes);
        }
    }
    model_free(context);
    return status;
}
