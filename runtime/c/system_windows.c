/* system.h for Windows. It calls only kernel32, so that it suits every C library there. */
#include "runtime.h"

/* Large allocations that are freed stay as spares for the next run, as they do in glibc. The heap
 * would give them back at once, and each page of every result would then cost a fault. */
enum { LEAST_SPARE_BYTES = 256 << 10, ALL_SPARE_BYTES = 64 << 20 };

typedef struct Spare {
    struct Spare *older;
    size_t bytes;
} Spare;

static Spare *spares;
static Lock spares_lock = UNLOCKED;

static bool suits_a_spare(size_t bytes) {
    return bytes >= LEAST_SPARE_BYTES && bytes <= ALL_SPARE_BYTES;
}

/* The newest spare that has room for the bytes, and no more than twice that, or NULL. */
static void *take_spare(size_t bytes) {
    system_lock(&spares_lock);
    Spare **link = &spares;
    while (*link && ((*link)->bytes < bytes || (*link)->bytes > 2 * bytes)) link = &(*link)->older;
    Spare *spare = *link;
    if (spare) *link = spare->older;
    system_unlock(&spares_lock);
    return spare;
}

/* Frees all but the newest spares that fit the room. */
static void trim_spares(size_t room) {
    system_lock(&spares_lock);
    Spare **link = &spares;
    for (; *link && (*link)->bytes <= room; link = &(*link)->older) room -= (*link)->bytes;
    while (*link) {
        Spare *spare = *link;
        *link = spare->older;
        HeapFree(GetProcessHeap(), 0, spare);
    }
    system_unlock(&spares_lock);
}

void *system_allocate(size_t bytes) {
    if (!suits_a_spare(bytes)) return HeapAlloc(GetProcessHeap(), 0, bytes);
    void *spare = take_spare(bytes);
    /* The eighth serves a result that grows from run to run. */
    return spare ? spare : HeapAlloc(GetProcessHeap(), 0, bytes + bytes / 8);
}

void system_free(void *memory) {
    if (!memory) return;
    size_t bytes = HeapSize(GetProcessHeap(), 0, memory);
    if (!suits_a_spare(bytes)) {
        HeapFree(GetProcessHeap(), 0, memory);
        return;
    }
    system_lock(&spares_lock);
    *(Spare *)memory = (Spare){spares, bytes};
    spares = memory;
    system_unlock(&spares_lock);
    trim_spares(ALL_SPARE_BYTES);
}

/* Large pages need a privilege that processes do not have. */
void *system_allocate_pages(size_t bytes, bool will_be_filled) {
    (void)will_be_filled;
    return VirtualAlloc(NULL, bytes ? bytes : 1, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

/* The spares go too, so that a library leaves nothing behind once its contexts are freed. */
void system_free_pages(void *memory) {
    trim_spares(0);
    if (memory) VirtualFree(memory, 0, MEM_RELEASE);
}

void system_prefer_huge_pages(void *memory, size_t bytes) { (void)memory, (void)bytes; }

/* Freeing them gives them back. */
void system_discard_pages(void *memory, size_t bytes) { (void)memory, (void)bytes; }

bool system_forbid_pages(void *memory, size_t bytes) {
    DWORD before;
    return VirtualProtect(memory, bytes, PAGE_NOACCESS, &before);
}

static DWORD WINAPI run_thread(void *argument) {
    Thread *thread = argument;
    thread->run(thread->argument);
    return 0;
}

bool system_start_thread(Thread *thread) {
    DWORD flags = STACK_SIZE_PARAM_IS_A_RESERVATION;
    thread->handle = CreateThread(NULL, STACK_BYTES, run_thread, thread, flags, NULL);
    return thread->handle;
}

void system_join_thread(Thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void system_yield(void) { SwitchToThread(); }

int64_t system_process(void) { return GetCurrentProcessId(); }

/* The cores' worth of time that a job, such as a container, allows, rounded up. */
static int64_t quota_of_job(int64_t all_cores) {
    enum { WHOLE_MACHINE = 10000 };
    DWORD capped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {0};
    QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate, NULL);
    if ((rate.ControlFlags & capped) != capped) return all_cores;
    return (all_cores * rate.CpuRate + WHOLE_MACHINE - 1) / WHOLE_MACHINE;
}

int64_t system_usable_cores(void) {
    int64_t all_cores = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    DWORD_PTR allowed = 0, present = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
    /* A mask tells of one group of up to 64 cores. It is 0 for a process in several groups. */
    int64_t cores = allowed ? __builtin_popcountll(allowed) : all_cores;
    return lesser(cores, quota_of_job(all_cores));
}

void system_init_waiting(Lock *lock, Condition *condition) {
    InitializeSRWLock(lock);
    InitializeConditionVariable(condition);
}

void system_lock(Lock *lock) { AcquireSRWLockExclusive(lock); }

void system_unlock(Lock *lock) { ReleaseSRWLockExclusive(lock); }

void system_wait(Condition *condition, Lock *lock) {
    SleepConditionVariableSRW(condition, lock, INFINITE, 0);
}

void system_wake_all(Condition *condition) { WakeAllConditionVariable(condition); }

int64_t system_coarse_nanoseconds(void) { return GetTickCount64() * 1000000; }

int64_t system_fine_ticks(void) {
    LARGE_INTEGER ticks;
    QueryPerformanceCounter(&ticks);
    return ticks.QuadPart;
}

bool system_open(const char *path, File *file) {
    int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
    wchar_t *wide = length ? system_allocate(length * sizeof *wide) : NULL;
    if (!wide) return false;
    MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length);
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    DWORD flags = FILE_FLAG_SEQUENTIAL_SCAN;
    *file = CreateFileW(wide, GENERIC_READ, sharing, NULL, OPEN_EXISTING, flags, NULL);
    system_free(wide);
    return *file != INVALID_HANDLE_VALUE;
}

int64_t system_read(File file, void *buffer, size_t bytes) {
    DWORD count;
    if (!ReadFile(file, buffer, bytes, &count, NULL)) return -1;
    return count;
}

void system_close(File file) { CloseHandle(file); }
