#ifndef STEPWELL_TYPES
#define STEPWELL_TYPES

enum stepwell_status {
    STEPWELL_OK = 0,
    STEPWELL_NO_MEMORY = 1,
    STEPWELL_WRONG_PROCESSOR = 2,
    STEPWELL_BAD_WEIGHTS = 3,
    STEPWELL_BAD_ARGUMENT = 4,
    STEPWELL_RUN_FAILED = 5
};

/* Element types have ONNX's numbers, also those that have no name here. A type of fewer than 8 bits
 * takes a byte for each element. */
enum stepwell_type {
    STEPWELL_FLOAT32 = 1,
    STEPWELL_UINT8 = 2,
    STEPWELL_INT8 = 3,
    STEPWELL_UINT16 = 4,
    STEPWELL_INT16 = 5,
    STEPWELL_INT32 = 6,
    STEPWELL_INT64 = 7,
    STEPWELL_BOOL = 9,
    STEPWELL_FLOAT16 = 10,
    STEPWELL_FLOAT64 = 11,
    STEPWELL_UINT32 = 12,
    STEPWELL_UINT64 = 13,
    STEPWELL_BFLOAT16 = 16
};

/* An input or an output of a model. A size that may vary is -1. An output whose rank may vary is
 * described at its highest rank; each run gives the rank that it has then. */
typedef struct stepwell_port {
    const char *name;
    const char *description; /* such as "image: float32[batch, 3, 224, 224]" */
    int32_t type;
    int32_t element_bytes;
    int64_t rank;
    const int64_t *shape;
} stepwell_port;

/* The elements are in row-major order, without gaps. */
typedef struct stepwell_tensor {
    const void *data;
    int32_t type;
    int64_t rank;
    const int64_t *shape;
} stepwell_tensor;

#endif
