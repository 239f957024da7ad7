/* The functions of an exported library, which ../model.h.in and ../streams.h.in describe.
 *
 * `export` puts the library's name in place of "api", and hides all other functions.
 */
#ifndef STEPWELL_API_H
#define STEPWELL_API_H

#include "model.h"
#include "runtime.h"

enum { MESSAGE_BYTES = 2048 };

typedef struct Context {
    Call call; /* first, so that a host function can find the rest */
    Draws draws;
    char *weights; /* NULL if the context could not be created */
    int64_t *arguments;
    int64_t *fast_arguments;
    int64_t *results;
    int64_t *held; /* the results of the last run that succeeded, with the blocks still owned */
    char message[MESSAGE_BYTES];
    int64_t words[]; /* the room for the four arrays, and for the call's constants */
} Context;

/* A tensor for each input, of which only the carried ones are filled in. Their shapes are the
 * model's, and their data are blocks that have the state's axis first. */
typedef struct Stream {
    stepwell_tensor *states;
    int64_t *shapes;
} Stream;

static inline bool is_carried(int64_t input) { return model_state_outputs[input] >= 0; }

/* context.c */
const stepwell_port *api_input(int number);
const stepwell_port *api_output(int number);
int api_create(const char *weights_path, int threads, Context **result);
const char *api_message(const Context *context);
void api_free(Context *context);
void *allocate_zeros(size_t bytes);

/* calls.c */
bool begin_call(Context *context);
int bind_input(Context *context, int64_t number, const stepwell_tensor *tensor);
int64_t run_variant(Call *call, int64_t *arguments, int64_t *results);
int run_model(Context *context, HostFunction *function, const Stream *stream,
              const stepwell_tensor *inputs, stepwell_tensor *outputs);
void drop_outputs(Context *context);

/* streams.c */
int api_run(Context *context, const stepwell_tensor *inputs, stepwell_tensor *outputs);
int api_stream_source(int input);
int api_stream_create(Context *context, const stepwell_tensor *inputs, Stream **result);
int api_stream_run(Context *context, Stream *stream, const stepwell_tensor *inputs,
                   stepwell_tensor *outputs);
int64_t api_stream_state(const Stream *stream, int input, stepwell_tensor *value, void *buffer,
                         int64_t capacity);
Stream *api_stream_copy(const Stream *stream);
void api_stream_free(Stream *stream);

/* weights.c */
int take_weights(Context *context, const char *path);
void leave_weights(void);

/* processor.c */
const char *missing_feature(void);

/* messages.c */
int refuse(Context *context, int status, const char *form, const char *text,
           const int64_t *numbers);
#define NUMBERS(...) ((const int64_t[]){__VA_ARGS__})

#endif
