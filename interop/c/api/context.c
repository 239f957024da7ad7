/* Creates, describes and frees a context. */
#include <string.h>

#include "api.h"

const stepwell_port *api_input(int number) {
    return number >= 0 && number < model_input_count ? &model_inputs[number] : NULL;
}

const stepwell_port *api_output(int number) {
    return number >= 0 && number < model_output_count ? &model_outputs[number] : NULL;
}

const char *api_message(const Context *context) {
    return context ? context->message : "there is no memory for a context";
}

void *allocate_zeros(size_t bytes) {
    void *memory = system_allocate(bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

static Context *new_context(void) {
    int64_t words = 2 * model_argument_count + 2 * model_result_count + model_constant_count;
    Context *context = allocate_zeros(sizeof(Context) + words * sizeof(int64_t));
    if (!context) return NULL;
    context->arguments = context->words;
    context->fast_arguments = context->arguments + model_argument_count;
    context->results = context->fast_arguments + model_argument_count;
    context->held = context->results + model_result_count;
    context->call.constants = (void **)(context->held + model_result_count);
    return context;
}

/* Without memory for a pool, a run stays on the calling thread. */
static void prepare_call(Context *context, int64_t threads) {
    Call *call = &context->call;
    call->table = &stepwell_table;
    call->draws = &context->draws;
    /* Runs count up from the offset, so two offsets should be far apart. */
    context->draws.offset = (system_fine_ticks() & INT32_MAX) << 15;
    for (int64_t n = 0; n < model_constant_count; n++) {
        call->constants[n] = context->weights + model_constant_offsets[n];
    }
    if (threads > 1) call->pool = stepwell_new_pool(threads);
}

int api_create(const char *weights_path, int threads, Context **result) {
    Context *context = *result = new_context();
    if (!context) return STEPWELL_NO_MEMORY;
    if (threads < 0 || threads > MAX_THREADS) {
        const char *form = "threads must be from 1 to {}, or 0 for one on each core, not {}";
        return refuse(context, STEPWELL_BAD_ARGUMENT, form, NULL, NUMBERS(MAX_THREADS, threads));
    }
    const char *feature = missing_feature();
    if (feature) {
        const char *form =
            "this processor lacks {text}; export the model for an older target, like cpu:x86-64-v2";
        return refuse(context, STEPWELL_WRONG_PROCESSOR, form, feature, NULL);
    }
    int status = take_weights(context, weights_path);
    if (status == STEPWELL_OK) prepare_call(context, threads ? threads : stepwell_default_threads());
    return status;
}

void api_free(Context *context) {
    if (!context) return;
    if (context->call.pool) stepwell_free_pool(context->call.pool);
    if (context->weights) leave_weights();
    drop_outputs(context);
    stepwell_free_call(&context->call);
    system_free(context);
}
