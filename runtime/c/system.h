/* All that the runtime and the C API need of an operating system.
 *
 * system_posix.c provides it for Linux and macOS, and system_windows.c for Windows.
 */
#ifndef STEPWELL_SYSTEM_H
#define STEPWELL_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
typedef SRWLOCK Lock;
typedef CONDITION_VARIABLE Condition;
typedef HANDLE ThreadHandle;
typedef HANDLE File;
#define UNLOCKED SRWLOCK_INIT
#else
#include <pthread.h>
typedef pthread_mutex_t Lock;
typedef pthread_cond_t Condition;
typedef pthread_t ThreadHandle;
typedef int File;
#define UNLOCKED PTHREAD_MUTEX_INITIALIZER
#endif

enum {
    /* The widest vector, and so the alignment of every buffer. */
    VECTOR_BYTES = 64,
    /* The longest line of any processor's cache: Apple's. */
    CACHE_LINE = 128,
    /* What Linux gives a thread with glibc. Elsewhere the default is as little as 128 KiB. */
    STACK_BYTES = 8 << 20,
};

/* Memory. The functions that return it return NULL if there is none, and NULL may be freed. */

void *system_allocate(size_t bytes);
void system_free(void *memory);
/* Aligned for the cache's lines. It is for what lasts, since it is slower to get. */
void *system_allocate_pages(size_t bytes, bool will_be_filled);
void system_free_pages(void *memory);
/* A hint that all of the memory will soon be written. */
void system_prefer_huge_pages(void *memory, size_t bytes);
/* Lets the system take back pages that are about to be freed. */
void system_discard_pages(void *memory, size_t bytes);
/* Makes whole pages fault when they are touched. */
bool system_forbid_pages(void *memory, size_t bytes);

/* Threads. A `Thread` stays where it is until it has been joined. */

typedef struct Thread {
    void (*run)(void *argument);
    void *argument;
    ThreadHandle handle;
} Thread;

bool system_start_thread(Thread *thread);
void system_join_thread(Thread *thread);
void system_yield(void);
/* Changes in a forked child. */
int64_t system_process(void);
/* The cores that the process may run on and has the quota for; on a Mac, the performance cores. */
int64_t system_usable_cores(void);

/* Waiting */

void system_init_waiting(Lock *lock, Condition *condition);
void system_lock(Lock *lock);
void system_unlock(Lock *lock);
/* It may return without a cause. */
void system_wait(Condition *condition, Lock *lock);
void system_wake_all(Condition *condition);

/* Clocks */

/* Quick to read, and right to a sixtieth of a second. It never goes back. */
int64_t system_coarse_nanoseconds(void);
/* A number that seldom comes twice. */
int64_t system_fine_ticks(void);

/* Files. On Windows, a path is in UTF-8. */

bool system_open(const char *path, File *file);
/* The count of bytes, which is less only at the end of the file, or -1 for an error. */
int64_t system_read(File file, void *buffer, size_t bytes);
void system_close(File file);

#ifdef __aarch64__
/* By LLVM's name. On Arm, only the system may ask the processor. */
bool system_has_feature(const char *name);
#endif

#endif
