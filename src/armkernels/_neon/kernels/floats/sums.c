#include "kernels/sums.h"

#include "kernels/epilogue.h"

#ifdef ELEMENT_float32

typedef int32_t integers __attribute__((vector_size(sizeof(vec))));

INLINE void scale_vector(const struct sums *s, const struct clamp *clamp, bool adds, ptrdiff_t row,
                         ptrdiff_t i, ptrdiff_t n) {
    integers sums;
    memcpy(&sums, s->data + row * s->stride + i, sizeof sums);
    vec factors = vec_mul(vec_splat(s->scale), vec_load(s->scales + i));
    vec y = vec_add(vec_mul(__builtin_convertvector(sums, vec), factors), vec_load(s->biases + i));
    if (adds)
        y = vec_add(y, vec_load_upto(s->residual + row * s->residual_stride + i, n));
    vec_store_upto(s->output + row * s->output_stride + i, clamp->applies ? clamped(y, clamp) : y, n);
}

void scale_sums(const struct job *job, const struct sums *sums) {
    const struct sums s = *sums;
    const struct clamp clamp = job->epilogue.clamp;
    const bool late = job->epilogue.residual_is_late, adds = s.residual && !late;
    for (ptrdiff_t row = 0; row < s.rows; row++) {
        ptrdiff_t i = 0;
        for (; i + LANES <= s.columns; i += LANES)
            scale_vector(&s, &clamp, adds, row, i, LANES);
        if (i < s.columns)
            scale_vector(&s, &clamp, adds, row, i, s.columns - i);
    }
    if (needs_finishing(job))
        finish_results(job, &(struct results){s.output, s.rows, s.output_stride, s.columns, s.channel, false,
                                              late ? s.residual : NULL, s.residual_stride});
}

#endif
