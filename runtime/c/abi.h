/* What generated code, the runtime and Python agree on. build.py makes runtime/layout.py of it.
 *
 * Stored artifacts find fields and functions by their offsets, so new ones go at the end.
 */
#ifndef STEPWELL_ABI_H
#define STEPWELL_ABI_H

#include <stdint.h>

enum {
    /* An arena of at most this size is kept for good. */
    SMALL_BYTES = 8 << 20,
    MAX_THREADS = 1024,
};

typedef struct Call Call;
typedef struct Request Request;
typedef struct Block Block; /* memory.c */
typedef struct Pool Pool;   /* pool.c */
typedef struct Saved Saved; /* states.c */

/* Both return 0 on success. A host function takes and gives arrays of 64-bit words. */
typedef int64_t Kernel(int64_t *arguments, int64_t task, void *scratch_memory);
typedef int64_t HostFunction(Call *call, int64_t *arguments, int64_t *results);

/* The functions through which a host function reaches its device. Those that return memory return
 * NULL if there is none. */
typedef struct Table {
    /* The call's memory for intermediate buffers. */
    void *(*arena)(Call *call, int64_t bytes);
    /* A new block. */
    void *(*allocate)(Call *call, int64_t bytes);
    int64_t (*release)(Call *call, void *block);
    /* Returns the greatest status of any task. */
    int64_t (*launch)(Call *call, Kernel *kernel, int64_t *arguments, int64_t tasks,
                      int64_t number);
    /* Records an error, and returns 1. The message has "{}" for each value. */
    int64_t (*fail)(Call *call, const char *message, const int64_t *values, int64_t count);
    /* The block, or a longer copy that replaces it. */
    void *(*extend)(Call *call, void *block, int64_t bytes);
    /* The next number for the model's random ops. */
    int64_t (*draw)(Call *call, int64_t is_repeatable);
    /* Whether the run must stop. */
    int64_t (*poll)(Call *call);

    /* Only a GPU's table has the next three. Its arena and its blocks are on the device. */
    /* Queues a launch, and returns 0 on success. */
    int64_t (*enqueue)(Call *call, int64_t *arguments, int64_t blocks, int64_t number);
    /* A copy in a new block on the host. */
    void *(*download)(Call *call, void *memory, int64_t bytes);
    /* Returns 0 on success. */
    int64_t (*upload)(Call *call, void *source, void *memory, int64_t bytes);

    /* A state's block, once what it holds of the bytes from `first` to `end` is in the journal.
     * If `bytes` do not fit, a new block with a copy of the bytes that are `held`. */
    void *(*update)(Call *call, void *block, int64_t held, int64_t first, int64_t end,
                    int64_t bytes);
    /* Calls a library, and returns 0 on success. Only Python's table has it. */
    int64_t (*call)(Call *call, int64_t *words, int64_t number);
} Table;

/* Where a model's random ops stand. */
typedef struct Draws {
    _Atomic int64_t count;
    int64_t offset;
} Draws;

/* What lies before a thread's scratch memory. Kernels reach it from there, so it cannot grow. */
typedef struct Scratch {
    int64_t serial; /* of the pool's launch that the thread last served */
    Call *call;
    int64_t (*must_stop)(Call *call);
    int64_t arrivals; /* the count of `loop.arrive`, in the calling thread's scratch */
    int64_t unused[2];
    /* A long task subtracts its work from the fuel. Below zero it calls `checkpoint`, and ends
     * unless that returns 0. */
    int64_t (*checkpoint)(void *scratch_memory);
    int64_t fuel;
} Scratch;

/* The state of one run. Concurrent runs each have their own. */
struct Call {
    const Table *table;
    void **constants;
    Pool *pool; /* NULL for one thread */
    void *arena;
    int64_t arena_bytes;
    Block *blocks;
    const char *message;
    int64_t value_count;
    int64_t values[8];
    Draws *draws;
    Scratch *scratch;      /* the calling thread's, allocated at the first run */
    int64_t (*poll)(void); /* whether to stop */
    int64_t poll_interval; /* in nanoseconds, or 0 for never */
    int64_t next_poll;
    _Atomic int64_t stopped;
    int64_t launch;          /* the number of the last launch that began, or -1 */
    int64_t arena_needed;    /* the bytes that this run has asked for */
    int64_t patience;        /* the runs for which too large an arena is still kept */
    int64_t stopped_in_loop; /* if so, `message` says in which node */
    Saved **journal;         /* a stream's, or NULL */
    void (*resume)(Request *request); /* asks Python; NULL once a request has failed */
};

/* A call of a function in the table, for Python to answer. */
struct Request {
    int64_t is_answered;
    int64_t answer;
    int64_t entry; /* the function's number in the table */
    int64_t argument_count;
    int64_t arguments[5];
};

#endif
