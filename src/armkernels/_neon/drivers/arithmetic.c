// Broadcast arithmetic, then the epilogue. The terms a, b and c are the job's input, weights and bias.
#include "kernels/arithmetic.h"

#include "loops.h"

// The loops are over a, b, c and the output, in bytes. The last two are the kernel's rows and columns.
PLAN_STRUCT(arithmetic_plan, {
    ptrdiff_t formula;
    struct loops loops;
});

struct cut {
    const struct loop *rows, *columns;
    ptrdiff_t block_rows, block_columns;
};

static struct cut cut_of(const struct arithmetic_plan *p) {
    const struct loop *columns = &p->loops.at[p->loops.rank - 1];
    ptrdiff_t block_columns = min(columns->size, ITEM_ELEMENTS);
    return (struct cut){columns - 1, columns, ITEM_ELEMENTS / block_columns, block_columns};
}

static void run_block(const struct job *job, const struct item *item) {
    const struct arithmetic_plan *p = job->plan;
    struct cut cut = cut_of(p);
    ptrdiff_t index = item->index, at[LOOPED];
    ptrdiff_t column = peel(&index, ceil_div(cut.columns->size, cut.block_columns)) * cut.block_columns;
    ptrdiff_t row = peel(&index, ceil_div(cut.rows->size, cut.block_rows)) * cut.block_rows;
    loops_offsets(at, &p->loops, p->loops.rank - 2, index);
    for (int i = 0; i < LOOPED; i++)
        at[i] += row * cut.rows->strides[i] + column * cut.columns->strides[i];
    struct calculation c = {.formula = p->formula,
                            .rows = min(cut.block_rows, cut.rows->size - row),
                            .columns = min(cut.block_columns, cut.columns->size - column),
                            .output = (char *)job->output + at[TERMS],
                            .output_row_bytes = cut.rows->strides[TERMS]};
    for (int t = 0; t < terms_of(p->formula); t++)
        c.terms[t] = (struct term){(const char *)job->operands[FIRST_TERM + t] + at[t], cut.rows->strides[t],
                                   cut.columns->strides[t] == 0};
    calculate(&c, job);
    if (!needs_finishing(job))
        return;
    bool flat = c.output_row_bytes == c.columns * SIZE;
    finish_results(job, &(struct results){.data = c.output,
                                          .rows = flat ? 1 : c.rows,
                                          .stride = c.output_row_bytes / SIZE,
                                          .columns = c.columns * (flat ? c.rows : 1)});
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct arithmetic_plan *p = job->plan;
    REQUIRE(0 <= p->formula && p->formula < FORMULAS && loops_are_valid(&p->loops, 2));
    REQUIRE(!finishes_by_channel(job) && !job->epilogue.residual_is_late);
    if (!FLOATING) {
        REQUIRE(p->formula == COPY ||
                (job->epilogue.rescales && (p->formula <= ADD || p->formula == MULTIPLY)));
        needs[TABLE] = TABLE_BYTES, needs[FACTORS_AND_ZEROS] = 4 * sizeof(float);
    }
    const ptrdiff_t *strides = p->loops.at[p->loops.rank - 1].strides;
    ptrdiff_t input = p->formula == NARROW ? sizeof(float) : SIZE,
              output = p->formula == WIDEN ? sizeof(float) : SIZE;
    for (int t = 0; t < terms_of(p->formula); t++) {
        REQUIRE(strides[t] == input || (strides[t] == 0 && input == output));
        needs[FIRST_TERM + t] = loops_end(&p->loops, t) + input;
    }
    REQUIRE(strides[TERMS] == output && (output == SIZE || !needs_finishing(job)));
    needs[OUTPUT] = loops_end(&p->loops, TERMS) + output;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct arithmetic_plan *p = job->plan;
    struct cut cut = cut_of(p);
    ptrdiff_t blocks =
        ceil_div(cut.rows->size, cut.block_rows) * ceil_div(cut.columns->size, cut.block_columns);
    return (struct work){.main = {run_block, loops_count(&p->loops, p->loops.rank - 2) * blocks}};
}

DRIVER(arithmetic, own_operands, &loops_struct, &loop_struct);
