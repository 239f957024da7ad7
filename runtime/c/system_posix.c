/* system.h for Linux and macOS. One build serves glibc and musl, so it calls only what both have. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sys/auxv.h>
#endif

#include "runtime.h"

enum { HUGE_PAGE = 2 << 20 };

void *system_allocate(size_t bytes) { return malloc(bytes); }

void system_free(void *memory) { free(memory); }

void *system_allocate_pages(size_t bytes, bool will_be_filled) {
    bool is_huge = will_be_filled && bytes >= HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, is_huge ? HUGE_PAGE : CACHE_LINE, bytes ? bytes : 1)) return NULL;
    if (is_huge) system_prefer_huge_pages(memory, bytes);
    return memory;
}

void system_free_pages(void *memory) { free(memory); }

/* Only for the huge pages that lie wholly inside, so the size of small pages does not matter. */
static void advise(void *memory, size_t bytes, int advice) {
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (bytes < skipped + HUGE_PAGE) return;
    madvise((char *)memory + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, advice);
}

void system_prefer_huge_pages(void *memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
    advise(memory, bytes, MADV_HUGEPAGE);
#else
    (void)memory, (void)bytes;
#endif
}

void system_discard_pages(void *memory, size_t bytes) { advise(memory, bytes, MADV_DONTNEED); }

bool system_forbid_pages(void *memory, size_t bytes) { return !mprotect(memory, bytes, PROT_NONE); }

static void *run_thread(void *argument) {
    Thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

bool system_start_thread(Thread *thread) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&thread->handle, &attributes, run_thread, thread);
    pthread_attr_destroy(&attributes);
    return !error;
}

void system_join_thread(Thread *thread) { pthread_join(thread->handle, NULL); }

void system_yield(void) { sched_yield(); }

int64_t system_process(void) { return getpid(); }

void system_init_waiting(Lock *lock, Condition *condition) {
    pthread_mutex_init(lock, NULL);
    pthread_cond_init(condition, NULL);
}

void system_lock(Lock *lock) { pthread_mutex_lock(lock); }

void system_unlock(Lock *lock) { pthread_mutex_unlock(lock); }

void system_wait(Condition *condition, Lock *lock) { pthread_cond_wait(condition, lock); }

void system_wake_all(Condition *condition) { pthread_cond_broadcast(condition); }

int64_t system_fine_ticks(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_nsec;
}

bool system_open(const char *path, File *file) {
    *file = open(path, O_RDONLY | O_CLOEXEC);
    return *file >= 0;
}

int64_t system_read(File file, void *buffer, size_t bytes) {
    size_t done = 0;
    while (done < bytes) {
        ssize_t count = read(file, (char *)buffer + done, bytes - done);
        if (count == 0) break;
        if (count < 0 && errno != EINTR) return -1;
        if (count > 0) done += count;
    }
    return done;
}

void system_close(File file) { close(file); }

#ifdef __APPLE__

/* 0 if the system does not know the name. */
static int32_t setting(const char *name) {
    int32_t value = 0;
    size_t bytes = sizeof value;
    return sysctlbyname(name, &value, &bytes, NULL, 0) ? 0 : value;
}

/* A task on an efficiency core would keep all the others waiting. Level 0 is the fastest. */
int64_t system_usable_cores(void) {
    int32_t fast = setting("hw.perflevel0.logicalcpu");
    return fast ? fast : setting("hw.activecpu");
}

int64_t system_coarse_nanoseconds(void) { return clock_gettime_nsec_np(CLOCK_UPTIME_RAW); }

bool system_has_feature(const char *name) {
    if (!strcmp(name, "dotprod")) return setting("hw.optional.arm.FEAT_DotProd");
    if (!strcmp(name, "bf16")) return setting("hw.optional.arm.FEAT_BF16");
    return !strcmp(name, "neon");
}

#else /* Linux */

int64_t system_usable_cores(void) {
    cpu_set_t allowed;
    int64_t cores = 0;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) {
        cores = sysconf(_SC_NPROCESSORS_ONLN); /* the machine has more than a set holds */
    } else {
        for (int core = 0; core < CPU_SETSIZE; core++) cores += CPU_ISSET(core, &allowed);
    }
    return lesser(cores, stepwell_cpu_quota(""));
}

int64_t system_coarse_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#ifdef __aarch64__
bool system_has_feature(const char *name) {
    if (!strcmp(name, "dotprod")) return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
    if (!strcmp(name, "bf16")) return getauxval(AT_HWCAP2) & HWCAP2_BF16;
    return !strcmp(name, "neon");
}
#endif

#endif
