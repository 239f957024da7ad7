/* Updates a stream's state in place.
 *
 * A state's block belongs to its stream, and outlives a run that fails. Such a run has written only
 * past the state's end, into a larger copy, or over bytes that are in the journal.
 */
#include <string.h>

#include "runtime.h"

/* Bytes of a state that a run has replaced. A journal is a pointer to the latest of these. */
struct Saved {
    Saved *earlier;
    char *place;
    int64_t count;
    char bytes[];
};

static bool save_bytes(Saved **journal, char *place, int64_t count) {
    Saved *saved = system_allocate(sizeof(Saved) + count);
    if (!saved) return false;
    *saved = (Saved){.earlier = *journal, .place = place, .count = count};
    memcpy(saved->bytes, place, count);
    *journal = saved;
    return true;
}

void *update_state(Call *call, void *data, int64_t held, int64_t first, int64_t end,
                   int64_t bytes) {
    if ((uint64_t)bytes > (uint64_t)capacity_of(data)) return larger_copy(call, data, held, bytes);
    int64_t replaced = lesser(end, held) - first;
    if (!call->journal || replaced <= 0) return data;
    return save_bytes(call->journal, (char *)data + first, replaced) ? data : NULL;
}

/* Empties a journal. If it `undoes`, the saved bytes go back to where they were. */
void stepwell_clear_journal(Saved **journal, int64_t undoes) {
    while (*journal) {
        Saved *saved = *journal;
        if (undoes) memcpy(saved->place, saved->bytes, saved->count);
        *journal = saved->earlier;
        system_free(saved);
    }
}
