/* Calls the library "model" once for each request on stdin, and answers on stdout.
 * A request is the inputs. An answer is the status, and after a success the outputs. */
#include "tensors.h"

int main(int argc, char **argv) {
    model_context *context;
    int status = model_create(argv[1], atoi(argv[2]), &context);
    if (status) fprintf(stderr, "%s\n", model_message(context));
    for (int64_t calls = status ? 0 : take(); calls > 0; calls--) {
        stepwell_tensor inputs[MODEL_INPUT_COUNT], outputs[MODEL_OUTPUT_COUNT];
        for (int i = 0; i < MODEL_INPUT_COUNT; i++) inputs[i] = take_tensor();
        int failure = model_run(context, inputs, outputs);
        for (int i = 0; i < MODEL_INPUT_COUNT; i++) free_tensor(inputs[i]);
        give_status(failure, context);
        for (int i = 0; !failure && i < MODEL_OUTPUT_COUNT; i++)
            give_tensor(outputs[i], model_output(i));
    }
    model_free(context);
    return status;
}
