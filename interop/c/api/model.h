/* What the API knows of its model. `export` defines all of this, in ../tables.py. */
#ifndef STEPWELL_MODEL_H
#define STEPWELL_MODEL_H

#include "abi.h"
#include "types.h"

extern const int64_t model_input_count, model_output_count, model_highest_rank;
extern const stepwell_port model_inputs[], model_outputs[];

/* A host function's arguments are the inputs' data, and then the open sizes. For each input, this
 * has the argument that each open axis gives. */
extern const int64_t model_argument_count;
extern const int64_t *const model_size_arguments[];

/* Among its results, each output is an address followed by its sizes. One of open rank has extra
 * axes in front, and is followed by a vector whose length is its rank. */
extern const int64_t model_result_count;
extern const int64_t model_result_starts[], model_has_open_rank[];

/* For each input: the output that becomes it or -1, and the axis that is first in memory. */
extern const int64_t model_state_outputs[], model_state_axes[];

extern const int64_t model_weight_bytes;
extern const uint64_t model_weight_checksum;
/* The fast variant's constants come first, and then the general one's. */
extern const int64_t model_constant_count, model_fast_constant_count;
extern const int64_t model_constant_offsets[];

/* The general variant may be NULL. If not, the arguments above are its own. For each of its open
 * sizes, the fast variant then has an argument, or -1 and a size that it is fixed to, or -1 twice. */
extern HostFunction *const model_fast_variant, *const model_general_variant;
extern const int64_t model_fast_arguments[], model_fast_sizes[];

/* What the code needs of the processor, by LLVM's names. NULL ends it. */
extern const char *const model_features[];

#endif
