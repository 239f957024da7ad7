/* Reads tensors from stdin, and writes them to stdout. All numbers have 64 bits. A tensor is its
 * type, rank, sizes, count of bytes, and bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
__attribute__((constructor)) static void keep_line_ends(void) {
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
}
#endif

static int64_t take(void) {
    int64_t number;
    return fread(&number, 8, 1, stdin) == 1 ? number : -1;
}

static stepwell_tensor take_tensor(void) {
    int32_t type = take();
    int64_t rank = take();
    int64_t *shape = malloc(8 * rank);
    for (int axis = 0; axis < rank; axis++) shape[axis] = take();
    size_t bytes = take();
    void *data = bytes ? malloc(bytes) : NULL;
    if (bytes && fread(data, 1, bytes, stdin) != bytes) exit(99);
    return (stepwell_tensor){data, type, rank, shape};
}

static void free_tensor(stepwell_tensor tensor) {
    free((void *)tensor.data);
    free((void *)tensor.shape);
}

static void give(int64_t number) { fwrite(&number, 8, 1, stdout); }

static void give_bytes(const void *data, int64_t count) {
    give(count);
    fwrite(data, 1, count, stdout);
}

static void give_tensor(stepwell_tensor tensor, const stepwell_port *port) {
    int64_t bytes = port->element_bytes;
    give(tensor.type);
    give(tensor.rank);
    for (int axis = 0; axis < tensor.rank; axis++) {
        give(tensor.shape[axis]);
        bytes *= tensor.shape[axis];
    }
    give_bytes(tensor.data, bytes);
}

/* A failure is followed by its message. */
static void give_status(int status, const model_context *context) {
    give(status);
    if (status) give_bytes(model_message(context), strlen(model_message(context)));
}
