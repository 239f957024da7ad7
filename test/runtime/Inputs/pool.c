/* Drives the runtime with kernels in C, which a sanitiser can watch. The argument names a test. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime.h"

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

enum { THREADS = 4, MOST_TASKS = 37 };

static Call new_call(Pool *pool) { return (Call){.table = &stepwell_table, .pool = pool}; }

/* Each task reads what another wrote in the launch before, without atomics. */
static int64_t add_neighbour(int64_t *arguments, int64_t task, void *scratch_memory) {
    const int64_t *from = (int64_t *)arguments[0];
    int64_t *to = (int64_t *)arguments[1], tasks = arguments[2], launch = arguments[3];
    int64_t *mark = scratch_memory;
    CHECK(*mark == 0 || *mark == launch);
    *mark = launch;
    ((char *)scratch_memory)[SCRATCH_BYTES - 1] = 1;
    to[task] = from[(task + 1) % tasks] + 1;
    return 0;
}

/* The arguments are the tasks, the launches, and the microseconds between two. */
static int64_t count_up(Call *call, int64_t *arguments, int64_t *results) {
    int64_t tasks = arguments[0], bytes = tasks * sizeof(int64_t);
    int64_t *buffers[] = {call->table->arena(call, bytes), call->table->allocate(call, bytes)};
    memset(buffers[0], 0, bytes);
    for (int64_t n = 0; n < arguments[1]; n++) {
        int64_t words[] = {(int64_t)buffers[n % 2], (int64_t)buffers[1 - n % 2], tasks, n + 1};
        CHECK(call->table->launch(call, add_neighbour, words, tasks, n) == 0);
        if (arguments[2]) usleep(arguments[2]);
    }
    for (int64_t task = 0; task < tasks; task++) CHECK(buffers[0][task] == arguments[1]);
    *results = (int64_t)buffers[1];
    return 0;
}

static void count(Pool *pool, int64_t launches, int64_t pause) {
    Call call = new_call(pool);
    for (int64_t tasks = 0; tasks <= MOST_TASKS; tasks += pause ? 9 : 1) {
        int64_t arguments[] = {tasks, launches, pause}, result;
        CHECK(stepwell_run(&call, count_up, arguments, &result) == 0);
        stepwell_free_block((void *)result);
    }
    stepwell_free_call(&call);
}

static void test_launches(Pool *pool) { count(pool, 100, 0); }

static void test_sleeping(Pool *pool) { count(pool, 10, 20000); }

static void count_often(void *pool) { count(pool, 30, 0); }

static void test_callers(Pool *pool) {
    Thread callers[3];
    for (int n = 0; n < 3; n++) {
        callers[n] = (Thread){.run = count_often, .argument = pool};
        CHECK(system_start_thread(&callers[n]));
    }
    for (int n = 0; n < 3; n++) system_join_thread(&callers[n]);
}

/* Pools end while their threads start, spin and sleep. */
static void test_closing(Pool *unused) {
    (void)unused;
    for (int n = 0; n < 30; n++) {
        Pool *pool = stepwell_new_pool(2 + n % 5);
        if (n % 3) count(pool, 2, 0);
        if (n % 10 == 9) usleep(50000);
        stepwell_free_pool(pool);
    }
}

static int64_t return_task(int64_t *arguments, int64_t task, void *scratch_memory) {
    (void)arguments, (void)scratch_memory;
    return task * 7 % MOST_TASKS;
}

/* It fails with blocks that were extended, released and left. */
static int64_t fail_late(Call *call, int64_t *arguments, int64_t *results) {
    (void)results;
    void *blocks[3];
    for (int n = 0; n < 3; n++) blocks[n] = memset(call->table->allocate(call, 100), n, 100);
    char *longer = call->table->extend(call, blocks[1], 1000);
    CHECK(longer[99] == 1 && (uintptr_t)longer % VECTOR_BYTES == 0);
    longer[999] = 1;
    call->table->release(call, blocks[0]);
    int64_t status = call->table->launch(call, return_task, arguments, MOST_TASKS, 0);
    return call->table->fail(call, "status {}", &status, 1);
}

static void test_failing(Pool *pool) {
    Call call = new_call(pool);
    for (int n = 0; n < 200; n++) {
        CHECK(stepwell_run(&call, fail_late, NULL, NULL) == 1);
        CHECK(call.values[0] == MOST_TASKS - 1 && !call.blocks);
    }
    stepwell_free_call(&call);
}

static int64_t never_end(int64_t *arguments, int64_t task, void *scratch_memory) {
    (void)arguments, (void)task;
    Scratch *scratch = (Scratch *)scratch_memory - 1;
    while (!scratch->checkpoint(scratch_memory)) system_yield();
    return 0;
}

static int64_t launch_without_end(Call *call, int64_t *arguments, int64_t *results) {
    (void)results;
    return call->table->launch(call, never_end, arguments, MOST_TASKS, 5);
}

static int64_t say_stop(void) { return 1; }

static void test_stopping(Pool *pool) {
    Call call = new_call(pool);
    call.poll = say_stop;
    call.poll_interval = 1;
    for (int n = 0; n < 20; n++) {
        CHECK(stepwell_run(&call, launch_without_end, NULL, NULL) && call.launch == 5);
    }
    stepwell_free_call(&call);
    count(pool, 2, 0);
}

/* What the sanitisers must find: tasks that write one word, and one past a block. */
static int64_t misbehave(int64_t *arguments, int64_t task, void *scratch_memory) {
    (void)scratch_memory;
    usleep(10000);
    arguments[0] = task;
    ((volatile char *)arguments[1])[1000 + 2 * VECTOR_BYTES] = 0;
    return 0;
}

static int64_t launch_misbehaving(Call *call, int64_t *arguments, int64_t *results) {
    (void)arguments, (void)results;
    int64_t words[] = {0, (int64_t)call->table->allocate(call, 1000)};
    return call->table->launch(call, misbehave, words, MOST_TASKS, 0);
}

static void test_misbehaving(Pool *pool) {
    Call call = new_call(pool);
    stepwell_run(&call, launch_misbehaving, NULL, NULL);
}

int main(int argc, char **argv) {
    struct {
        const char *name;
        void (*run)(Pool *pool);
    } tests[] = {
        {"launches", test_launches}, {"sleeping", test_sleeping},
        {"callers", test_callers},   {"closing", test_closing},
        {"failing", test_failing},   {"stopping", test_stopping},
        {"misbehaving", test_misbehaving},
    };
    for (size_t n = 0; argc == 2 && n < sizeof tests / sizeof *tests; n++) {
        if (strcmp(argv[1], tests[n].name)) continue;
        Pool *pool = stepwell_new_pool(THREADS);
        tests[n].run(pool);
        stepwell_free_pool(pool);
        return 0;
    }
    return 2;
}
