/* One run: checks the inputs, picks the variant, and hands out the results. */
#include <string.h>

#include "api.h"

/* An open size's argument has this value until an input gives it. */
enum { UNKNOWN = -1 };

static void forget_sizes(int64_t *arguments) {
    for (int64_t n = model_input_count; n < model_argument_count; n++) arguments[n] = UNKNOWN;
}

/* Forgets the last call's message and sizes. A context that could not be created is not ready, and
 * keeps the message that says why. */
bool begin_call(Context *context) {
    if (!context || !context->weights) return false;
    context->message[0] = '\0';
    forget_sizes(context->arguments);
    return true;
}

/* Inputs */

static bool passes_for_a_scalar(const stepwell_tensor *tensor) {
    if (tensor->rank <= 0 || !tensor->shape) return false;
    for (int64_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] != 1) return false;
    }
    return true;
}

static int bind_axis(Context *context, int64_t number, int64_t axis, int64_t size) {
    const stepwell_port *port = &model_inputs[number];
    int64_t wanted = port->shape[axis];
    bool is_open = wanted < 0;
    if (is_open) {
        int64_t *argument = &context->arguments[model_size_arguments[number][axis]];
        if (*argument == UNKNOWN) *argument = greater(size, 0);
        wanted = *argument;
    }
    if (size == wanted) return STEPWELL_OK;
    const char *form = "the model takes {text}, but axis {} of that input is {}, not {}";
    if (is_open && size >= 0) {
        form = "the model takes {text}, but axis {} of that input is {}, not {}. "
               "If axes of one name may differ, export the .onnx file with --general";
    }
    const int64_t *numbers = NUMBERS(axis, size, wanted);
    return refuse(context, STEPWELL_BAD_ARGUMENT, form, port->description, numbers);
}

int bind_input(Context *context, int64_t number, const stepwell_tensor *tensor) {
    const stepwell_port *port = &model_inputs[number];
    bool has_rank = tensor->rank == port->rank || (!port->rank && passes_for_a_scalar(tensor));
    if (tensor->type != port->type || !has_rank) {
        const char *form = "the model takes {text}, but that input has element type {} and rank {}";
        const int64_t *numbers = NUMBERS(tensor->type, tensor->rank);
        return refuse(context, STEPWELL_BAD_ARGUMENT, form, port->description, numbers);
    }
    bool is_empty = false;
    for (int64_t axis = 0; axis < port->rank; axis++) {
        int status = bind_axis(context, number, axis, tensor->shape[axis]);
        if (status != STEPWELL_OK) return status;
        if (tensor->shape[axis] == 0) is_empty = true;
    }
    if (!tensor->data && !is_empty) {
        const char *form = "the model takes {text}, but that input's data is NULL";
        return refuse(context, STEPWELL_BAD_ARGUMENT, form, port->description, NULL);
    }
    context->arguments[number] = (int64_t)tensor->data;
    return STEPWELL_OK;
}

/* Variants */

/* Makes the fast variant's arguments of the general one's. Returns false if a size does not fit. */
static bool bind_fast_variant(const int64_t *arguments, int64_t *fast) {
    memcpy(fast, arguments, model_input_count * sizeof *fast);
    forget_sizes(fast);
    for (int64_t n = 0; n < model_argument_count - model_input_count; n++) {
        int64_t size = arguments[model_input_count + n];
        int64_t wanted = model_fast_sizes[n];
        if (model_fast_arguments[n] >= 0) {
            int64_t *argument = &fast[model_fast_arguments[n]];
            if (*argument == UNKNOWN) *argument = size;
            wanted = *argument;
        }
        if (wanted != UNKNOWN && size != wanted) return false;
    }
    return true;
}

/* A host function, which runs the variant that suits the sizes. */
int64_t run_variant(Call *call, int64_t *arguments, int64_t *results) {
    if (!model_general_variant) return model_fast_variant(call, arguments, results);
    int64_t *fast = ((Context *)call)->fast_arguments;
    if (bind_fast_variant(arguments, fast)) return model_fast_variant(call, fast, results);
    call->constants += model_fast_constant_count;
    int64_t status = model_general_variant(call, arguments, results);
    call->constants -= model_fast_constant_count;
    return status;
}

/* Outputs */

void drop_outputs(Context *context) {
    for (int64_t number = 0; number < model_output_count; number++) {
        int64_t *address = &context->held[model_result_starts[number]];
        stepwell_free_block((void *)*address);
        *address = 0;
    }
}

/* The context takes over the results, in place of the last ones. */
static void deliver_outputs(Context *context, stepwell_tensor *outputs) {
    drop_outputs(context);
    memcpy(context->held, context->results, model_result_count * sizeof *context->held);
    for (int64_t number = 0; number < model_output_count; number++) {
        const stepwell_port *port = &model_outputs[number];
        const int64_t *result = &context->held[model_result_starts[number]];
        const int64_t *end = result + 1 + port->rank;
        int64_t rank = port->rank;
        if (model_has_open_rank[number]) {
            stepwell_free_block((void *)end[0]);
            rank = end[1];
        }
        outputs[number] = (stepwell_tensor){(void *)result[0], port->type, rank, end - rank};
    }
}

/* Runs a host function on the stream's state and the other inputs, once the call has begun. */
int run_model(Context *context, HostFunction *function, const Stream *stream,
              const stepwell_tensor *inputs, stepwell_tensor *outputs) {
    for (int64_t number = 0; number < model_input_count; number++) {
        const stepwell_tensor *tensors = is_carried(number) ? stream->states : inputs;
        int status = bind_input(context, number, &tensors[number]);
        if (status != STEPWELL_OK) return status;
    }
    Call *call = &context->call;
    if (stepwell_run(call, function, context->arguments, context->results)) {
        return refuse(context, STEPWELL_RUN_FAILED, call->message, NULL, call->values);
    }
    deliver_outputs(context, outputs);
    return STEPWELL_OK;
}
