/* The weights of an exported library. The first context copies them out of their file, so that
 * nothing depends on the file afterwards. Later contexts only check their file, and share that copy.
 */
#include <string.h>

#include "api.h"

static Lock weights_lock = UNLOCKED;
static char *shared_weights;
static int64_t weights_users;

/* Fletcher's checksum is the sum of the running sums of the 32-bit words. */
typedef struct Checksum {
    uint64_t running;
    uint64_t total;
} Checksum;

static void add_words(Checksum *checksum, const uint32_t *words, int64_t count) {
    for (int64_t n = 0; n < count; n++) {
        checksum->running += words[n];
        checksum->total += checksum->running;
    }
}

typedef enum Finding { INTACT, UNREADABLE, DAMAGED } Finding;

/* Checks the file's length and checksum, and copies it unless `copy` is NULL. */
static Finding read_weights(File file, char *copy) {
    uint32_t chunk[4096];
    Checksum checksum = {0};
    int64_t done = 0;
    for (int64_t bytes; (bytes = system_read(file, chunk, sizeof chunk)); done += bytes) {
        if (bytes < 0) return UNREADABLE;
        if (done + bytes > model_weight_bytes) return DAMAGED;
        if (copy) memcpy(copy + done, chunk, bytes);
        add_words(&checksum, chunk, bytes / sizeof *chunk);
    }
    return done == model_weight_bytes && checksum.total == model_weight_checksum ? INTACT : DAMAGED;
}

static int check_weights(Context *context, const char *path, char *copy) {
    File file;
    Finding finding = UNREADABLE;
    if (system_open(path, &file)) {
        finding = read_weights(file, copy);
        system_close(file);
    }
    if (finding == INTACT) return STEPWELL_OK;
    const char *form = "cannot read the weights at {text}";
    if (finding == DAMAGED) form = "{text} is damaged, or holds the weights of another export";
    return refuse(context, STEPWELL_BAD_WEIGHTS, form, path, NULL);
}

static int load_weights(Context *context, const char *path) {
    char *copy = system_allocate_pages(model_weight_bytes, true);
    if (!copy) {
        const char *form = "there is no memory for the weights at {text}, which take {} bytes";
        return refuse(context, STEPWELL_NO_MEMORY, form, path, NUMBERS(model_weight_bytes));
    }
    int status = check_weights(context, path, copy);
    if (status == STEPWELL_OK) {
        shared_weights = copy;
    } else {
        system_free_pages(copy);
    }
    return status;
}

/* Gives the context the weights, and returns a status. */
int take_weights(Context *context, const char *path) {
    system_lock(&weights_lock);
    int status = shared_weights ? check_weights(context, path, NULL) : load_weights(context, path);
    if (status == STEPWELL_OK) {
        context->weights = shared_weights;
        weights_users++;
    }
    system_unlock(&weights_lock);
    return status;
}

/* The last user frees the copy. */
void leave_weights(void) {
    system_lock(&weights_lock);
    if (--weights_users == 0) {
        system_free_pages(shared_weights);
        shared_weights = NULL;
    }
    system_unlock(&weights_lock);
}
