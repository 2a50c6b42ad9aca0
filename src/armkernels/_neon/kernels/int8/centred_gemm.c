// A zero point of the weights needs no ninth bit: each sum starts lower by it times the sum of A's row.
// These loops are left to the compiler's vectoriser. Sums may wrap on their way, so they are unsigned.
#include "kernels/gemm.h"

static uint32_t row_sum(const struct gemm *g, ptrdiff_t row, ptrdiff_t channels) {
    ptrdiff_t count = channels % DEPTH_UNIT ? channels : g->run_length, apart = round_up(count, DEPTH_UNIT);
    uint32_t sum = 0;
    for (ptrdiff_t run = 0; run < g->run_count; run++)
        for (ptrdiff_t k = 0; k < g->run_length; k += apart) {
            const element *a = g->a + g->a_rows[row] + g->runs[run] + k;
            for (ptrdiff_t i = 0; i < count; i++)
                sum += a[i];
        }
    return sum;
}

void gemm_centred(const struct gemm *g, const lane *zeros, ptrdiff_t channels) {
    for (ptrdiff_t row = 0; row < g->rows; row++) {
        total *carry = g->carry + g->carry_rows[row];
        const total *start = g->resumes ? carry : g->bias;
        uint32_t sum = row_sum(g, row, channels);
        for (ptrdiff_t i = 0; i < g->columns; i++)
            carry[i] = (total)(start[i] - zeros[i] * sum);
    }
    struct gemm rest = *g;
    rest.resumes = true;
    gemm(&rest);
}
