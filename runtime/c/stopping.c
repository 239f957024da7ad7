/* Finds out whether a run must stop: between tasks, inside a long task, and in a host's loop. */
#include <stdatomic.h>

#include "runtime.h"

/* About a millisecond of work. */
enum { FUEL = 1 << 22 };

_Static_assert(sizeof(Scratch) == VECTOR_BYTES, "the memory after it must stay aligned");

int64_t has_stopped(Call *call) {
    return atomic_load_explicit(&call->stopped, memory_order_relaxed);
}

/* The first look at the clock only starts the interval, so a short run never asks. */
static bool is_time_to_ask(Call *call) {
    if (!call->poll_interval) return false;
    int64_t now = system_coarse_nanoseconds();
    if (now < call->next_poll) return false;
    bool is_first_look = call->next_poll == 0;
    call->next_poll = now + call->poll_interval;
    return !is_first_look;
}

/* Only the call's own thread may ask its function. The pool's threads use `has_stopped`. */
int64_t poll_call(Call *call) {
    if (is_time_to_ask(call)) {
        atomic_fetch_or_explicit(&call->stopped, call->poll(), memory_order_relaxed);
    }
    return has_stopped(call);
}

int64_t poll_in_loop(Call *call) {
    call->stopped_in_loop = poll_call(call);
    return call->stopped_in_loop;
}

static int64_t checkpoint(void *scratch_memory) {
    Scratch *scratch = (Scratch *)scratch_memory - 1;
    scratch->fuel = FUEL;
    return scratch->must_stop(scratch->call);
}

/* NULL if there is no memory. Most kernels touch little or none of it. SCRATCH_BYTES is that of
 * processors.py, which plans with it. */
Scratch *new_scratch(int64_t (*must_stop)(Call *call)) {
    Scratch *scratch = system_allocate_pages(sizeof(Scratch) + SCRATCH_BYTES, false);
    if (scratch) *scratch = (Scratch){.must_stop = must_stop, .checkpoint = checkpoint};
    return scratch;
}
