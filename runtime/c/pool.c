/* Runs the tasks of a launch on a pool of threads.
 *
 * Each thread first claims the tasks of its own share, in order, which keeps neighbouring tasks and
 * their data on one core. Then it claims from the other shares. A launch waits for tasks and never
 * for threads, so a thread that is asleep or descheduled delays nothing.
 */
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime.h"

enum {
    /* How long the calling thread spins for the last tasks before it lets others have its core. */
    SPINS_FOR_TASKS = 4000,
    /* How long a thread spins for the next launch before it sleeps: a fraction of a millisecond. */
    SPINS_FOR_LAUNCH = 20000,
    CALLING_THREAD = 0,
};

/* One thread, and its run of a launch's tasks. */
typedef struct Share {
    alignas(CACHE_LINE) _Atomic int64_t tasks_left;
    int64_t end;
    Pool *pool;
    bool has_started;
    Thread thread;
} Share;

/* The counters that threads contend for have a cache line each. */
struct Pool {
    /* The current launch. A thread reads it only after a claim, which keeps it from ending. */
    Call *call;
    Kernel *kernel;
    int64_t *arguments;
    int64_t serial;
    _Atomic int64_t status;
    int64_t threads;

    alignas(CACHE_LINE) _Atomic bool is_busy;
    int64_t process; /* the one that has the threads */
    alignas(CACHE_LINE) _Atomic int64_t announcements;
    _Atomic bool is_closing;
    alignas(CACHE_LINE) _Atomic int64_t unfinished_tasks;
    alignas(CACHE_LINE) _Atomic int64_t sleepers;
    Lock lock;
    Condition news;
    Share shares[];
};

static void pause_briefly(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__clang__)
    __builtin_arm_isb(15); /* most Arm cores take no time for `yield` */
#endif
}

/* Tasks */

/* The number of a task that is now this thread's, or -1. */
static int64_t claim_task(Share *share) {
    if (atomic_load_explicit(&share->tasks_left, memory_order_relaxed) <= 0) return -1;
    int64_t left = atomic_fetch_sub_explicit(&share->tasks_left, 1, memory_order_acquire);
    return left > 0 ? share->end - left : -1;
}

/* A kernel finds 0 in the first word of its scratch memory at a thread's first task of a launch. */
static void begin_serving(Scratch *scratch, Call *call) {
    scratch->call = call;
    memory_of(scratch)[0] = 0;
}

static void report_status(Pool *pool, int64_t status) {
    int64_t worst = 0;
    while (status > worst && !atomic_compare_exchange_weak(&pool->status, &worst, status)) continue;
}

static void run_task(Pool *pool, int64_t task, Scratch *scratch) {
    if (has_stopped(pool->call)) return;
    if (scratch->serial != pool->serial) {
        scratch->serial = pool->serial;
        begin_serving(scratch, pool->call);
    }
    report_status(pool, pool->kernel(pool->arguments, task, memory_of(scratch)));
}

static void run_unclaimed_tasks(Pool *pool, int64_t own_share, Scratch *scratch) {
    int64_t finished = 0;
    for (int64_t step = 0; step < pool->threads; step++) {
        Share *share = &pool->shares[(own_share + step) % pool->threads];
        for (int64_t task; (task = claim_task(share)) >= 0; finished++) {
            run_task(pool, task, scratch);
            if (own_share == CALLING_THREAD) poll_call(pool->call);
        }
    }
    if (finished) atomic_fetch_sub_explicit(&pool->unfinished_tasks, finished, memory_order_release);
}

/* The pool's threads */

/* In a forked child there are none, and one of them may have left the lock locked. */
static bool has_threads(Pool *pool) { return pool->process == system_process(); }

/* A sleeper counts itself and then looks for news. This does the reverse, so one sees the other. */
static void announce(Pool *pool) {
    atomic_fetch_add(&pool->announcements, 1);
    if (!atomic_load(&pool->sleepers) || !has_threads(pool)) return;
    system_lock(&pool->lock); /* free only once the sleeper waits */
    system_unlock(&pool->lock);
    system_wake_all(&pool->news);
}

static void sleep_unless_announced(Pool *pool, int64_t seen) {
    system_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    if (atomic_load(&pool->announcements) == seen) system_wait(&pool->news, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    system_unlock(&pool->lock);
}

/* Returns the count of announcements, once it is no longer the one that was `seen`. */
static int64_t await_announcement(Pool *pool, int64_t seen) {
    for (;;) {
        for (int spins = 0; spins < SPINS_FOR_LAUNCH; spins++) {
            int64_t count = atomic_load_explicit(&pool->announcements, memory_order_acquire);
            if (count != seen) return count;
            pause_briefly();
        }
        sleep_unless_announced(pool, seen);
    }
}

static void serve_pool(void *argument) {
    Share *share = argument;
    Pool *pool = share->pool;
    Scratch *scratch = new_scratch(has_stopped);
    if (!scratch) return; /* the other threads take its share */
    int64_t seen = 0;
    while (!atomic_load(&pool->is_closing)) {
        seen = await_announcement(pool, seen);
        run_unclaimed_tasks(pool, share - pool->shares, scratch);
    }
    system_free_pages(scratch);
}

int64_t stepwell_default_threads(void) {
    return greater(1, lesser(system_usable_cores(), MAX_THREADS));
}

/* NULL if there is no memory for it. The calling thread counts as one of the `threads`. */
Pool *stepwell_new_pool(int64_t threads) {
    size_t bytes = sizeof(Pool) + threads * sizeof(Share);
    Pool *pool = system_allocate_pages(bytes, true);
    if (!pool) return NULL;
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->process = system_process();
    system_init_waiting(&pool->lock, &pool->news);
    for (Share *share = pool->shares + 1; share < pool->shares + threads; share++) {
        share->pool = pool;
        share->thread = (Thread){.run = serve_pool, .argument = share};
        share->has_started = system_start_thread(&share->thread);
    }
    return pool;
}

/* Ends the threads of a pool that no call is using. */
void stepwell_free_pool(Pool *pool) {
    if (has_threads(pool)) {
        atomic_store(&pool->is_closing, true);
        announce(pool);
        for (Share *share = pool->shares; share < pool->shares + pool->threads; share++) {
            if (share->has_started) system_join_thread(&share->thread);
        }
    }
    system_free_pages(pool);
}

/* Launches */

static void deal_tasks(Pool *pool, int64_t tasks) {
    atomic_store_explicit(&pool->unfinished_tasks, tasks, memory_order_relaxed);
    int64_t begin = 0;
    for (int64_t number = 0; number < pool->threads; number++) {
        Share *share = &pool->shares[number];
        int64_t end = (uint64_t)(number + 1) * tasks / pool->threads;
        share->end = end;
        atomic_store_explicit(&share->tasks_left, end - begin, memory_order_release);
        begin = end;
    }
}

static void await_tasks(Pool *pool, Call *call) {
    int64_t spins = 0;
    while (atomic_load_explicit(&pool->unfinished_tasks, memory_order_acquire)) {
        pause_briefly();
        if (++spins < SPINS_FOR_TASKS) continue;
        system_yield();
        poll_call(call); /* for the sake of a long task on another thread */
    }
}

static int64_t launch_together(Call *call, Kernel *kernel, int64_t *arguments, int64_t tasks) {
    Pool *pool = call->pool;
    pool->call = call;
    pool->kernel = kernel;
    pool->arguments = arguments;
    pool->serial++;
    atomic_store_explicit(&pool->status, 0, memory_order_relaxed);
    deal_tasks(pool, tasks);
    announce(pool);
    run_unclaimed_tasks(pool, CALLING_THREAD, call->scratch);
    await_tasks(pool, call);
    return atomic_load_explicit(&pool->status, memory_order_relaxed);
}

static int64_t launch_alone(Call *call, Kernel *kernel, int64_t *arguments, int64_t tasks) {
    int64_t worst = 0;
    for (int64_t task = 0; task < tasks; task++) {
        worst = greater(worst, kernel(arguments, task, memory_of(call->scratch)));
        if (poll_call(call)) return 0;
    }
    return worst;
}

/* Runs on the calling thread alone if there is one task, no pool, or another call has the pool. */
int64_t launch_kernel(Call *call, Kernel *kernel, int64_t *arguments, int64_t tasks,
                      int64_t number) {
    if (has_stopped(call)) return 0;
    call->launch = number;
    call->scratch->arrivals = 0;
    begin_serving(call->scratch, call);

    Pool *pool = call->pool;
    bool wants_pool = pool && tasks > 1;
    if (!wants_pool || atomic_exchange_explicit(&pool->is_busy, true, memory_order_acquire)) {
        return launch_alone(call, kernel, arguments, tasks);
    }
    int64_t status = launch_together(call, kernel, arguments, tasks);
    atomic_store_explicit(&pool->is_busy, false, memory_order_release);
    return status;
}
