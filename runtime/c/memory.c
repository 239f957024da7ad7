/* A call's memory: one arena for the buffers that the compiler has planned, and blocks for results
 * and for buffers whose size depends on data. */
#include <string.h>

#include "runtime.h"

/* The arena */

/* While large runs keep coming back, it takes so many small ones in a row to trim the arena. */
enum { PATIENT_RUNS = 16 };

void *take_arena(Call *call, int64_t bytes) {
    call->arena_needed = bytes;
    if (call->arena && (uint64_t)bytes <= (uint64_t)call->arena_bytes) return call->arena;
    free_arena(call);
    call->arena = system_allocate_pages(bytes, true);
    if (call->arena) call->arena_bytes = bytes;
    return call->arena;
}

/* Frees an arena that is far larger than the run has needed. The first time, it does so at once. */
void trim_arena(Call *call) {
    uint64_t ample = 2 * (uint64_t)call->arena_needed + SMALL_BYTES;
    bool is_oversized = (uint64_t)call->arena_bytes > ample;
    call->arena_needed = 0;
    if (call->patience > 0) {
        bool has_large_run_come_back = call->arena_bytes > SMALL_BYTES && !is_oversized;
        call->patience = has_large_run_come_back ? PATIENT_RUNS : call->patience - 1;
    } else if (is_oversized) {
        free_arena(call);
        call->patience = PATIENT_RUNS;
    }
}

void free_arena(Call *call) {
    system_discard_pages(call->arena, call->arena_bytes);
    system_free_pages(call->arena);
    call->arena = NULL;
    call->arena_bytes = 0;
}

/* Blocks. The others know a block by the address of its data. */

/* It lies just before the data. A call's live blocks are a list. */
struct Block {
    Block **link; /* the pointer that leads here */
    Block *next;
    int64_t capacity;
    void *allocation;
};

static Block *block_of(void *data) { return (Block *)data - 1; }

int64_t capacity_of(void *data) { return block_of(data)->capacity; }

/* A block that belongs to no call, or NULL. It is aligned by hand, since glibc's memalign
 * fragments the heap when it is called for every run. */
void *stepwell_new_block(int64_t bytes) {
    if (bytes < 0) return NULL;
    char *allocation = system_allocate((size_t)bytes + 2 * VECTOR_BYTES);
    if (!allocation) return NULL;
    char *earliest = allocation + sizeof(Block);
    char *data = earliest + -(uintptr_t)earliest % VECTOR_BYTES;
    *block_of(data) = (Block){.capacity = bytes, .allocation = allocation};
    /* Fresh memory comes far sooner in huge pages. */
    if (bytes > SMALL_BYTES) system_prefer_huge_pages(data, bytes);
    return data;
}

void stepwell_free_block(void *data) {
    if (data) system_free(block_of(data)->allocation);
}

/* Copies a block's bytes out, and frees it. */
void stepwell_empty_block(void *data, void *destination, int64_t bytes) {
    memcpy(destination, data, bytes);
    stepwell_free_block(data);
}

void *allocate_block(Call *call, int64_t bytes) {
    void *data = stepwell_new_block(bytes);
    if (!data) return NULL;
    Block *block = block_of(data);
    block->link = &call->blocks;
    block->next = call->blocks;
    if (block->next) block->next->link = &block->next;
    call->blocks = block;
    return data;
}

int64_t release_block(Call *call, void *data) {
    (void)call;
    Block *block = block_of(data);
    *block->link = block->next;
    if (block->next) block->next->link = block->link;
    stepwell_free_block(data);
    return 0;
}

void release_all_blocks(Call *call) {
    while (call->blocks) release_block(call, call->blocks + 1);
}

/* A new block with room for `bytes` and at least twice the capacity, or NULL. */
void *larger_copy(Call *call, void *data, int64_t kept, int64_t bytes) {
    if (bytes < 0) return NULL;
    void *copy = allocate_block(call, greater(bytes, 2 * capacity_of(data)));
    if (copy) memcpy(copy, data, kept);
    return copy;
}

void *extend_block(Call *call, void *data, int64_t bytes) {
    if ((uint64_t)bytes <= (uint64_t)capacity_of(data)) return data;
    void *copy = larger_copy(call, data, capacity_of(data), bytes);
    if (copy) release_block(call, data);
    return copy;
}
