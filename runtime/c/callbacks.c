/* A table whose functions Python answers. runtime/callbacks.py says why they go through here. */
#include <stdatomic.h>

#include "runtime.h"

/* Unless Python answers, this stops the run and returns the `failure`. */
static int64_t ask_python(Call *call, Request request, int64_t failure) {
    if (call->resume) call->resume(&request);
    if (request.is_answered) return request.answer;
    call->resume = NULL;
    atomic_store_explicit(&call->stopped, 1, memory_order_relaxed);
    return failure;
}

/* The request for a function of the table, with its arguments after the call. */
#define REQUEST(function, ...)                                                  \
    (Request) {                                                                 \
        .entry = offsetof(Table, function) / sizeof(void *),                    \
        .argument_count = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),   \
        .arguments = {__VA_ARGS__},                                             \
    }

static void *python_arena(Call *call, int64_t bytes) {
    return (void *)ask_python(call, REQUEST(arena, bytes), 0);
}

static void *python_allocate(Call *call, int64_t bytes) {
    return (void *)ask_python(call, REQUEST(allocate, bytes), 0);
}

static int64_t python_release(Call *call, void *block) {
    return ask_python(call, REQUEST(release, (int64_t)block), 0);
}

static int64_t python_launch(Call *call, Kernel *kernel, int64_t *arguments, int64_t tasks,
                             int64_t number) {
    return ask_python(call, REQUEST(launch, (int64_t)kernel, (int64_t)arguments, tasks, number), 0);
}

static void *python_extend(Call *call, void *block, int64_t bytes) {
    return (void *)ask_python(call, REQUEST(extend, (int64_t)block, bytes), 0);
}

static int64_t python_enqueue(Call *call, int64_t *arguments, int64_t blocks, int64_t number) {
    return ask_python(call, REQUEST(enqueue, (int64_t)arguments, blocks, number), 1);
}

static void *python_download(Call *call, void *memory, int64_t bytes) {
    return (void *)ask_python(call, REQUEST(download, (int64_t)memory, bytes), 0);
}

static int64_t python_upload(Call *call, void *source, void *memory, int64_t bytes) {
    return ask_python(call, REQUEST(upload, (int64_t)source, (int64_t)memory, bytes), 1);
}

static void *python_update(Call *call, void *block, int64_t held, int64_t first, int64_t end,
                           int64_t bytes) {
    return (void *)ask_python(call, REQUEST(update, (int64_t)block, held, first, end, bytes), 0);
}

static int64_t python_call(Call *call, int64_t *words, int64_t number) {
    return ask_python(call, REQUEST(call, (int64_t)words, number), 1);
}

const Table stepwell_python_table = {
    .arena = python_arena,
    .allocate = python_allocate,
    .release = python_release,
    .launch = python_launch,
    .extend = python_extend,
    .enqueue = python_enqueue,
    .download = python_download,
    .upload = python_upload,
    .update = python_update,
    .call = python_call,
};
