/* Runs a host function, with the CPU's table of functions. */
#include <stdatomic.h>

#include "runtime.h"

int64_t fail_run(Call *call, const char *message, const int64_t *values, int64_t count) {
    call->message = message;
    call->value_count = count;
    for (int64_t n = 0; n < count; n++) call->values[n] = values[n];
    return 1;
}

static int64_t draw_number(Call *call, int64_t is_repeatable) {
    int64_t count = atomic_fetch_add_explicit(&call->draws->count, 1, memory_order_relaxed);
    return is_repeatable ? count : count + call->draws->offset;
}

const Table stepwell_table = {
    .arena = take_arena,
    .allocate = allocate_block,
    .release = release_block,
    .launch = launch_kernel,
    .fail = fail_run,
    .extend = extend_block,
    .draw = draw_number,
    .poll = poll_in_loop,
    .update = update_state,
};

/* The blocks that are live after a success are the results, and belong to the caller. After a
 * failure they are freed. */
int64_t stepwell_run(Call *call, HostFunction *function, int64_t *arguments, int64_t *results) {
    call->message = NULL;
    call->value_count = 0;
    call->next_poll = 0;
    call->launch = -1;
    call->stopped_in_loop = 0;
    atomic_store_explicit(&call->stopped, 0, memory_order_relaxed);
    if (!call->scratch) call->scratch = new_scratch(poll_call);
    if (!call->scratch) return fail_run(call, "the run's scratch memory is not available", NULL, 0);

    int64_t status = function(call, arguments, results);
    status |= has_stopped(call);
    trim_arena(call);
    if (status) release_all_blocks(call);
    call->blocks = NULL;
    return status;
}

/* Frees what a call keeps from one run to the next. */
void stepwell_free_call(Call *call) {
    free_arena(call);
    system_free_pages(call->scratch);
    call->scratch = NULL;
}
