# The C core's declarations. _neon/runtime/ explains them.
from libc.stdint cimport int64_t

cdef extern from "runtime/job.h" nogil:
    enum: LINE_BYTES_ "LINE_BYTES"
    enum: L1_BYTES_ "L1_BYTES"
    enum: WIDE_IMAGE_ "WIDE_IMAGE"
    enum: MAX_PASS_SPAN_ "MAX_PASS_SPAN"
    enum: MAX_THREADS_ "MAX_THREADS"
    enum: MAX_REACH_ "MAX_REACH"
    enum: MAX_LINKS_ "MAX_LINKS"
    enum: LITTLE_SLOWNESS_ "LITTLE_SLOWNESS"
    const char *CURVE_NAMES
    const char *OPERAND_NAMES_ "OPERAND_NAMES"
    enum curve: PRELU, LOOKUP
    enum: INPUT, RESIDUAL, SLOPES, SCALES, SHIFTS, OUTPUT, OPERANDS

    struct clamp:
        bint applies
        float low, high

    struct epilogue:
        clamp clamp, last_clamp
        curve curve
        bint residual_is_late, rescales, has_lowest
        int zero

    struct job:
        const void *plan
        void *operands[8]
        epilogue epilogue

    struct phase:
        ptrdiff_t items

    struct work:
        phase main, prepare
        int64_t scratch_bytes, shared_bytes

    struct declaration:
        const char *name
        const char *body
        size_t bytes

    struct driver:
        const char *name
        const declaration *const *structs
        const char *own_operands
        const char *(*check)(const job *, int64_t *) noexcept nogil
        work (*describe)(const job *) noexcept nogil

cdef extern from "runtime/backend.h" nogil:
    struct backend:
        const char *name
        const char *element
        int lanes, elements, panel, sum_rows, depth_unit, unit_cost
        const driver *const *drivers

    const backend *backend_at(int index)

cdef extern from "runtime/program.h" nogil:
    enum: NO_ARRAY

    struct slot:
        int array
        ptrdiff_t offset

    struct step:
        job job
        slot slots[8]
        int64_t needs[8]
        work work
        int threads, links
        bint backwards

    struct program:
        const step *steps
        ptrdiff_t count, arena_bytes
        int threads
        int64_t scratch_bytes, shared_bytes

    const int program_border_bytes
    int64_t program_scratch_bytes(const program *)
    ptrdiff_t program_run(const program *, ptrdiff_t, void **, int, double *)
    bint program_init()

cdef extern from "runtime/team.h" nogil:
    bint team_has_openmp()
    int team_openmp_threads()
    void team_set_openmp_threads(int)
    int team_usable_cpus()
    void team_review()

cdef extern from "runtime/core.h" nogil:
    void core_set_kinds(const unsigned char *, Py_ssize_t)

cdef extern from "runtime/placement.h" nogil:
    int placement_bound_cpus(int *)
