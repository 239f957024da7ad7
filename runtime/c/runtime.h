/* The CPU's runtime. Python and the C API call the functions whose names begin with "stepwell". */
#ifndef STEPWELL_RUNTIME_H
#define STEPWELL_RUNTIME_H

#include "abi.h"
#include "system.h"

static inline int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }

/* run.c */
extern const Table stepwell_table;
int64_t stepwell_run(Call *call, HostFunction *function, int64_t *arguments, int64_t *results);
void stepwell_free_call(Call *call);
int64_t fail_run(Call *call, const char *message, const int64_t *values, int64_t count);

/* stopping.c */
int64_t poll_call(Call *call);
int64_t poll_in_loop(Call *call);
int64_t has_stopped(Call *call);
Scratch *new_scratch(int64_t (*must_stop)(Call *call));
static inline int64_t *memory_of(Scratch *scratch) { return (int64_t *)(scratch + 1); }

/* memory.c */
void *take_arena(Call *call, int64_t bytes);
void trim_arena(Call *call);
void free_arena(Call *call);
void *stepwell_new_block(int64_t bytes);
void stepwell_free_block(void *data);
void stepwell_empty_block(void *data, void *destination, int64_t bytes);
void *allocate_block(Call *call, int64_t bytes);
int64_t release_block(Call *call, void *data);
void *extend_block(Call *call, void *data, int64_t bytes);
void *larger_copy(Call *call, void *data, int64_t kept, int64_t bytes);
int64_t capacity_of(void *data);
void release_all_blocks(Call *call);

/* states.c */
void *update_state(Call *call, void *data, int64_t held, int64_t first, int64_t end, int64_t bytes);
void stepwell_clear_journal(Saved **journal, int64_t undoes);

/* pool.c */
int64_t stepwell_default_threads(void);
Pool *stepwell_new_pool(int64_t threads);
void stepwell_free_pool(Pool *pool);
int64_t launch_kernel(Call *call, Kernel *kernel, int64_t *arguments, int64_t tasks,
                      int64_t number);

/* quota.c, on Linux */
int64_t stepwell_cpu_quota(const char *root);

#endif
