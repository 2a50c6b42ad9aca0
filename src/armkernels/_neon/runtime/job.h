// What a driver is given, and how it describes its work as independent items.
#pragma once

#include "common.h"

enum border { BORDER_CONSTANT, BORDER_EDGE, BORDER_REFLECT };

// The floating-point curves, which kernels/floats/curves.h defines. Python gets their names in lower case.
// clang-format off
#define EACH_CURVE(DO) \
    DO(SIGMOID) DO(TANH) DO(LOG) DO(EXP) DO(SILU) DO(HARDSWISH) DO(HARDSIGMOID) DO(PRELU) DO(GELU) \
    DO(GELU_TANH) DO(ERF) DO(EXPM1) DO(LOG1P) DO(SIN) DO(COS)
// clang-format on
#define AS_MEMBER(name) name,
#define AS_WORD(name) #name " "
#define CURVE_NAMES "NONE " EACH_CURVE(AS_WORD) "LOOKUP"
enum curve { NO_CURVE, EACH_CURVE(AS_MEMBER) LOOKUP };

struct clamp {
    bool applies;
    float low, high;
};

// What happens to a sum on its way to memory. Kernels do the first line in registers, and the
// rest is a sweep over results that are still in the cache.
//     y = clamp(sum + bias + residual)
//     y = last_clamp(curve(y) * scales + shifts + late residual)
// In int8 it is table(clamp(round((sum + bias) * scales) + zero)).
struct epilogue {
    struct clamp clamp, last_clamp;
    enum curve curve;
    bool residual_is_late;
    bool rescales;   // int8: the job has scales
    bool has_lowest; // int8: some weight is -128
    int zero;        // int8: the result's zero point
};

// A job's slots, named for what a convolution keeps in them. int8 has a table and no slopes.
#define EACH_OPERAND(DO)                                                                                     \
    DO(INPUT) DO(WEIGHTS) DO(BIAS) DO(RESIDUAL) DO(SLOPES) DO(SCALES) DO(SHIFTS) DO(OUTPUT)
#define OPERAND_NAMES EACH_OPERAND(AS_WORD)
enum operand { EACH_OPERAND(AS_MEMBER) OPERANDS, TABLE = SLOPES };

#define AS_TEXT(...) #__VA_ARGS__

// A driver that keeps something else in a slot renames it, for C and for Python:
//     OWN_OPERANDS(FILL = WEIGHTS);
#define OWN_OPERANDS(...)                                                                                    \
    enum { __VA_ARGS__ };                                                                                    \
    static const char own_operands[] __attribute__((unused)) = #__VA_ARGS__

struct declaration {
    const char *name, *body;
    size_t bytes;
};

// Declares a plan's struct, or one within it, and keeps its text, so that Python can fill it by name.
// A field is a ptrdiff_t, another such struct, or an array of either whose length is a macro.
#define PLAN_STRUCT(name, ...)                                                                               \
    struct name __VA_ARGS__;                                                                                 \
    static const struct declaration name##_struct                                                            \
        __attribute__((unused)) = {#name, AS_TEXT(__VA_ARGS__), sizeof(struct name)}

struct job {
    const void *plan;
    union {
        struct {
            const void *input, *weights, *bias, *residual; // the residual may be the output
            const void *slopes, *scales, *shifts;          // one a channel; slopes are the curve's
            void *output;
        };
        void *operands[OPERANDS];
    };
    struct epilogue epilogue;
};

struct item {
    ptrdiff_t round, index;
    void *scratch; // this thread's; like `shared`, it starts a cache line and holds stale data
    void *shared;
};

struct phase {
    void (*run)(const struct job *job, const struct item *item);
    ptrdiff_t items;
};

// Each round runs all items of `prepare`, which may have none, and then all those of `main`.
struct work {
    struct phase main;
    int64_t scratch_bytes;
    struct phase prepare;
    int64_t shared_bytes;
    ptrdiff_t extra_rounds; // after the first
};

// Both functions are called once, before the operands are known. A chain's links follow its job.
struct driver {
    const char *name;
    const struct declaration *const *structs; // the plan's, then those within it, then NULL
    const char *own_operands;
    // Returns what is wrong with the plan, or NULL. Sets the bytes that each operand must hold.
    const char *(*check)(const struct job *job, int64_t needs[OPERANDS]);
    struct work (*describe)(const struct job *job);
};

// For `check`, which stands between a slip in Python and a stray write, and so is never compiled out.
#define REQUIRE(condition)                                                                                   \
    if (!(condition))                                                                                        \
    return #condition
