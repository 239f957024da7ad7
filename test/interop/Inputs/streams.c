/* Does with the streams of the library "model" what stdin asks, and answers on stdout.
 * A request is an action, a stream's number, and the inputs that the action reads. An answer is a
 * status, and after a success the tensors that the action gives. */
#include <assert.h>
#include <pthread.h>

#include "tensors.h"

enum { CREATE, RUN, STATE, COPY, PLAIN, RACE };
enum { STREAMS = 4, RACE_RUNS = 50 };

static const char *weights;
static model_stream *streams[STREAMS];
static stepwell_tensor inputs[MODEL_INPUT_COUNT];

static int reads(int action, int input) {
    int is_carried = model_stream_source(input) >= 0;
    return action == PLAIN || (is_carried ? action == CREATE : action == RUN || action == RACE);
}

static void give_state(const model_stream *stream) {
    for (int i = -1; i <= MODEL_INPUT_COUNT; i++) {
        stepwell_tensor value;
        int64_t bytes = model_stream_state(stream, i, &value, NULL, 0);
        assert((bytes < 0) == (model_stream_source(i) < 0));
        if (bytes < 0) continue;
        void *buffer = malloc(bytes);
        assert(model_stream_state(stream, i, &value, buffer, bytes - 1) == bytes && !value.data);
        model_stream_state(stream, i, &value, buffer, bytes);
        give_tensor(value, model_input(i));
        free(buffer);
    }
}

/* Runs a stream many times on the same inputs, with a context of its own. */
static void *race(void *stream) {
    model_context *context;
    stepwell_tensor outputs[MODEL_OUTPUT_COUNT];
    assert(!model_create(weights, 1, &context));
    for (int n = 0; n < RACE_RUNS; n++) assert(!model_stream_run(context, stream, inputs, outputs));
    model_free(context);
    return NULL;
}

int main(int argc, char **argv) {
    model_context *context;
    assert(!model_create(weights = argv[1], atoi(argv[2]), &context));
    for (int action; (action = take()) >= 0;) {
        int number = take(), status = 0;
        stepwell_tensor outputs[MODEL_OUTPUT_COUNT] = {{0}};
        pthread_t threads[STREAMS];
        for (int i = 0; i < MODEL_INPUT_COUNT; i++)
            inputs[i] = reads(action, i) ? take_tensor() : (stepwell_tensor){0};
        if (action == CREATE) status = model_stream_create(context, inputs, &streams[number]);
        if (action == RUN) status = model_stream_run(context, streams[number], inputs, outputs);
        if (action == COPY) streams[number] = model_stream_copy(streams[0]);
        if (action == PLAIN) status = model_run(context, inputs, outputs);
        if (action == RACE) {
            for (int n = 0; n < STREAMS; n++) pthread_create(&threads[n], NULL, race, streams[n]);
            for (int n = 0; n < STREAMS; n++) pthread_join(threads[n], NULL);
        }
        for (int i = 0; i < MODEL_INPUT_COUNT; i++) free_tensor(inputs[i]);
        give_status(status, context);
        if (action == STATE) give_state(streams[number]);
        for (int i = 0; i < MODEL_OUTPUT_COUNT; i++)
            if (outputs[i].data) give_tensor(outputs[i], model_output(i));
    }
    model_free(context);
    for (int n = 0; n < STREAMS; n++) model_stream_free(streams[n]);
}
