/* Checks that the processor has what the model's code uses. The API itself uses none of that. */
#include <string.h>

#include "api.h"

#ifdef __x86_64__

enum { EAX, EBX, ECX, EDX };
/* The registers that the system must save for a feature, as bits of XCR0. */
enum { YMM = 0x06, ZMM = 0xE6 };

/* Where CPUID reports a feature. */
typedef struct Feature {
    const char *name;
    uint32_t leaf;
    uint32_t subleaf;
    int word;
    int bit;
    uint64_t saved_state;
} Feature;

static const Feature FEATURES[] = {
    {"sse2", 1, 0, EDX, 26, 0},         {"sse3", 1, 0, ECX, 0, 0},
    {"ssse3", 1, 0, ECX, 9, 0},         {"fma", 1, 0, ECX, 12, YMM},
    {"sse4.1", 1, 0, ECX, 19, 0},       {"sse4.2", 1, 0, ECX, 20, 0},
    {"movbe", 1, 0, ECX, 22, 0},        {"popcnt", 1, 0, ECX, 23, 0},
    {"avx", 1, 0, ECX, 28, YMM},        {"f16c", 1, 0, ECX, 29, YMM},
    {"bmi", 7, 0, EBX, 3, 0},           {"avx2", 7, 0, EBX, 5, YMM},
    {"bmi2", 7, 0, EBX, 8, 0},          {"avx512f", 7, 0, EBX, 16, ZMM},
    {"avx512dq", 7, 0, EBX, 17, ZMM},   {"avx512cd", 7, 0, EBX, 28, ZMM},
    {"avx512bw", 7, 0, EBX, 30, ZMM},   {"avx512vl", 7, 0, EBX, 31, ZMM},
    {"avx512vnni", 7, 0, ECX, 11, ZMM}, {"avxvnni", 7, 1, EAX, 4, YMM},
    {"avx512bf16", 7, 1, EAX, 5, ZMM},  {"lzcnt", 0x80000001, 0, ECX, 5, 0},
    {NULL, 0, 0, 0, 0, 0},
};
static const Feature XGETBV = {"osxsave", 1, 0, ECX, 27, 0};

/* ../machine_code.py defines it. */
__attribute__((sysv_abi)) void stepwell_cpuid(uint64_t subleaf_and_leaf, uint32_t words[4]);

static bool is_reported(const Feature *feature) {
    uint32_t words[4];
    stepwell_cpuid((uint64_t)feature->subleaf << 32 | feature->leaf, words);
    return words[feature->word] >> feature->bit & 1;
}

__attribute__((target("xsave"))) static bool is_state_saved(uint64_t state) {
    return is_reported(&XGETBV) && (__builtin_ia32_xgetbv(0) & state) == state;
}

static bool is_usable(const Feature *feature) {
    return is_reported(feature) && (!feature->saved_state || is_state_saved(feature->saved_state));
}

static bool is_required(const char *name) {
    for (const char *const *required = model_features; *required; required++) {
        if (!strcmp(*required, name)) return true;
    }
    return false;
}

/* The table has the older features first, so no leaf is read on a processor that lacks it. */
const char *missing_feature(void) {
    for (const Feature *feature = FEATURES; feature->name; feature++) {
        if (is_required(feature->name) && !is_usable(feature)) return feature->name;
    }
    return NULL;
}

#else

const char *missing_feature(void) {
    for (const char *const *required = model_features; *required; required++) {
        if (!system_has_feature(*required)) return *required;
    }
    return NULL;
}

#endif
