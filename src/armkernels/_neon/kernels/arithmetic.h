// Arithmetic on the rows of up to three arrays, any of which may be broadcast.
#pragma once

#include "epilogue.h"

OWN_OPERANDS(FIRST_TERM = INPUT, SECOND_TERM = WEIGHTS, THIRD_TERM = BIAS, FACTORS_AND_ZEROS = SCALES);

#define calculate PER_BACKEND(calculate)

// Of a, b and c. NARROW and WIDEN convert a, from and to float32.
enum formula {
    COPY,
    NARROW,
    WIDEN,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MAXIMUM,
    MINIMUM,
    LEAK,
    MULTIPLY_ADD,
    FORMULAS
};

enum { TERMS = 3 };

INLINE int terms_of(enum formula formula) { return formula < ADD ? 1 : formula < MULTIPLY_ADD ? 2 : 3; }

struct term {
    const void *data;
    ptrdiff_t row_bytes;
    bool repeats; // one value serves a whole row
};

struct calculation {
    enum formula formula;
    ptrdiff_t rows, columns;
    struct term terms[TERMS];
    void *output; // may be the first term
    ptrdiff_t output_row_bytes;
};

// Applies the job's clamp, but not the rest of its epilogue.
void calculate(const struct calculation *c, const struct job *job);
