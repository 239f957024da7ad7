/* Carried state: in streams, and in a plain run. */
#include <string.h>

#include "api.h"

static const char NO_ROOM_FOR_STATE[] = "there is no memory for a copy of the state";

/* Layout. In these functions, a `value` is one of the carried `input`, with the model's shape. Its
 * rank may be another than the input's, if it is an output of open rank. The next run refuses that. */

/* The bytes that the axes from `first` on span. */
static int64_t bytes_from(int64_t input, const stepwell_tensor *value, int64_t first) {
    int64_t bytes = model_inputs[input].element_bytes;
    for (int64_t axis = first; axis < value->rank; axis++) bytes *= value->shape[axis];
    return bytes;
}

typedef enum Reordering { KEEP_ORDER, TO_STORED_ORDER, TO_MODELS_ORDER } Reordering;

/* In the stored order, the state's axis comes first. A slab holds the axes from that one on, and a
 * row those after it. */
static void copy_state(char *to, int64_t input, const stepwell_tensor *value,
                       Reordering reordering) {
    const char *from = value->data;
    int64_t total = bytes_from(input, value, 0);
    if (total == 0) return;
    int64_t axis = model_state_axes[input];
    int64_t slab = bytes_from(input, value, axis);
    if (reordering == KEEP_ORDER || slab == total) {
        memcpy(to, from, total);
        return;
    }
    int64_t row = bytes_from(input, value, axis + 1);
    int64_t slabs = total / slab;
    for (int64_t in_model = 0; in_model < total; in_model += row) {
        int64_t in_store = in_model % slab * slabs + in_model / slab * row;
        if (reordering == TO_STORED_ORDER) memcpy(to + in_store, from + in_model, row);
        if (reordering == TO_MODELS_ORDER) memcpy(to + in_model, from + in_store, row);
    }
}

/* Creating, copying and freeing */

int api_stream_source(int input) { return api_input(input) ? model_state_outputs[input] : -1; }

/* Takes over the value's block, and frees the state's old one if that is another. */
static void hold_state(Stream *stream, int64_t input, const stepwell_tensor *value) {
    stepwell_tensor *state = &stream->states[input];
    if (state->data != value->data) stepwell_free_block((void *)state->data);
    int64_t *own_shape = stream->shapes + input * model_highest_rank;
    for (int64_t axis = 0; axis < value->rank; axis++) own_shape[axis] = value->shape[axis];
    *state = (stepwell_tensor){value->data, value->type, value->rank, own_shape};
}

/* A stream with copies of the carried ones of the tensors. NULL if there is no memory. */
static Stream *new_stream(const stepwell_tensor *tensors, Reordering reordering) {
    size_t for_each_input = sizeof(stepwell_tensor) + model_highest_rank * sizeof(int64_t);
    Stream *stream = allocate_zeros(sizeof(Stream) + model_input_count * for_each_input);
    if (!stream) return NULL;
    stream->states = (stepwell_tensor *)(stream + 1);
    stream->shapes = (int64_t *)(stream->states + model_input_count);
    for (int64_t input = 0; input < model_input_count; input++) {
        if (!is_carried(input)) continue;
        stepwell_tensor value = tensors[input];
        bool is_callers = reordering == TO_STORED_ORDER; /* whose scalar may have axes of 1 */
        if (is_callers) value.rank = model_inputs[input].rank;
        char *block = stepwell_new_block(bytes_from(input, &value, 0));
        if (!block) {
            api_stream_free(stream);
            return NULL;
        }
        copy_state(block, input, &value, reordering);
        value.data = block;
        hold_state(stream, input, &value);
    }
    return stream;
}

int api_stream_create(Context *context, const stepwell_tensor *inputs, Stream **result) {
    *result = NULL;
    if (!begin_call(context)) return STEPWELL_BAD_ARGUMENT;
    for (int64_t input = 0; input < model_input_count; input++) {
        int status = is_carried(input) ? bind_input(context, input, &inputs[input]) : STEPWELL_OK;
        if (status != STEPWELL_OK) return status;
    }
    *result = new_stream(inputs, TO_STORED_ORDER);
    if (!*result) return refuse(context, STEPWELL_NO_MEMORY, NO_ROOM_FOR_STATE, NULL, NULL);
    return STEPWELL_OK;
}

Stream *api_stream_copy(const Stream *stream) { return new_stream(stream->states, KEEP_ORDER); }

void api_stream_free(Stream *stream) {
    if (!stream) return;
    for (int64_t input = 0; input < model_input_count; input++) {
        stepwell_free_block((void *)stream->states[input].data);
    }
    system_free(stream);
}

int64_t api_stream_state(const Stream *stream, int input, stepwell_tensor *value, void *buffer,
                         int64_t capacity) {
    if (api_stream_source(input) < 0) return -1;
    const stepwell_tensor *state = &stream->states[input];
    int64_t bytes = bytes_from(input, state, 0);
    *value = *state;
    value->data = NULL;
    if (bytes <= capacity) {
        copy_state(buffer, input, state, TO_MODELS_ORDER);
        value->data = buffer;
    }
    return bytes;
}

/* Running */

/* The words of the output that becomes the input: its address, and then its sizes. */
static int64_t *result_for(int64_t *results, int64_t input) {
    return &results[model_result_starts[model_state_outputs[input]]];
}

/* A host function whose results have the model's shapes. */
static int64_t run_in_place(Call *call, int64_t *arguments, int64_t *results) {
    int64_t status = run_variant(call, arguments, results);
    for (int64_t input = 0; input < model_input_count; input++) {
        int64_t axis = model_state_axes[input];
        if (!is_carried(input) || axis == 0) continue;
        int64_t *shape = result_for(results, input) + 1;
        int64_t size = shape[0];
        memmove(shape, shape + 1, axis * sizeof *shape);
        shape[axis] = size;
    }
    return status;
}

/* A host function whose carried results are copies in the model's order, which no stream owns. */
static int64_t run_and_copy(Call *call, int64_t *arguments, int64_t *results) {
    int64_t status = run_in_place(call, arguments, results);
    if (status) return status;
    for (int64_t input = 0; input < model_input_count; input++) {
        if (!is_carried(input)) continue;
        int64_t *result = result_for(results, input);
        const stepwell_port *output = &model_outputs[model_state_outputs[input]];
        stepwell_tensor value = {(void *)result[0], output->type, output->rank, result + 1};
        char *copy = allocate_block(call, bytes_from(input, &value, 0));
        if (!copy) return fail_run(call, NO_ROOM_FOR_STATE, NULL, 0);
        copy_state(copy, input, &value, TO_MODELS_ORDER);
        if (result[0] != arguments[input]) release_block(call, (void *)result[0]);
        result[0] = (int64_t)copy;
    }
    return 0;
}

/* The code updates carried inputs in place, so they go into a stream of their own. */
int api_run(Context *context, const stepwell_tensor *inputs, stepwell_tensor *outputs) {
    Stream *stream;
    int status = api_stream_create(context, inputs, &stream);
    if (status != STEPWELL_OK) return status;
    begin_call(context);
    status = run_model(context, run_and_copy, stream, inputs, outputs);
    api_stream_free(stream);
    return status;
}

/* Moves the carried outputs from the context to the stream. */
static void advance_stream(Context *context, Stream *stream, stepwell_tensor *outputs) {
    for (int64_t input = 0; input < model_input_count; input++) {
        if (!is_carried(input)) continue;
        stepwell_tensor *output = &outputs[model_state_outputs[input]];
        hold_state(stream, input, output);
        *output = (stepwell_tensor){0};
        *result_for(context->held, input) = 0;
    }
}

int api_stream_run(Context *context, Stream *stream, const stepwell_tensor *inputs,
                   stepwell_tensor *outputs) {
    if (!begin_call(context)) return STEPWELL_BAD_ARGUMENT;
    Saved *journal = NULL;
    context->call.journal = &journal;
    int status = run_model(context, run_in_place, stream, inputs, outputs);
    context->call.journal = NULL;
    stepwell_clear_journal(&journal, status != STEPWELL_OK);
    if (status == STEPWELL_OK) advance_stream(context, stream, outputs);
    return status;
}
