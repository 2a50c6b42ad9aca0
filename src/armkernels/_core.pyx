# cython: language_level=3, auto_pickle=False, binding=False
"""The bridge to the C core. It knows no operation: each driver checks its own plan, and says how many
bytes its operands need. No array reaches C without being measured against that.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

import os

LINE_BYTES, L1_BYTES, WIDE_IMAGE, MAX_PASS_SPAN = LINE_BYTES_, L1_BYTES_, WIDE_IMAGE_, MAX_PASS_SPAN_
MAX_THREADS, MAX_REACH, MAX_LINKS = MAX_THREADS_, MAX_REACH_, MAX_LINKS_
LITTLE_SLOWNESS = LITTLE_SLOWNESS_
BORDER_BYTES = program_border_bytes
CURVES = {name: number for number, name in enumerate(CURVE_NAMES.decode().lower().split())}
OPERAND_NAMES = OPERAND_NAMES_.decode().lower().split()
NUMBER_BYTES = sizeof(ptrdiff_t)
OPENMP = team_has_openmp()


cdef tuple usable_backends():
    cdef int i = 0
    names = []
    while backend_at(i):
        if backend_at(i).element == b"float32":
            names.append(backend_at(i).name.decode())
        i += 1
    if not names:
        raise ImportError("this CPU runs none of the back ends that ARMKERNELS_BUILD_BACKENDS chose for this build")
    return tuple(names)


BACKENDS = usable_backends()
BACKEND = os.environ.get("ARMKERNELS_BACKEND") or BACKENDS[0]
if BACKEND not in BACKENDS:
    raise ImportError(f"ARMKERNELS_BACKEND is {BACKEND!r}, but this build and CPU have: {', '.join(BACKENDS)}")
if not program_init():
    raise MemoryError("armkernels could not set up its thread-local scratch")

VECTORS = {}
DRIVERS = {}  # each one's structs and own operands, as C text that _program/fields.py reads
cdef dict drivers = {}


cdef tuple declarations_of(const driver *d):
    cdef int i = 0
    structs = {}
    while d.structs[i]:
        structs[d.structs[i].name.decode()] = d.structs[i].body.decode(), d.structs[i].bytes
        i += 1
    return structs, d.own_operands.decode()


cdef int adopt_backends() except -1:
    """For each element type, the best that BACKEND has, or else that of the next back end."""
    cdef const backend *b
    cdef int i = 0, j
    while backend_at(i):
        b, i, j = backend_at(i), i + 1, 0
        element = b.element.decode()
        if b.name.decode() in BACKENDS[BACKENDS.index(BACKEND):] and element not in VECTORS:
            VECTORS[element] = b.lanes, b.elements, b.panel, b.sum_rows, b.depth_unit, b.unit_cost
            while b.drivers[j]:
                drivers[element, b.drivers[j].name.decode()] = <size_t>b.drivers[j]
                DRIVERS[b.drivers[j].name.decode()] = declarations_of(b.drivers[j])
                j += 1


adopt_backends()


def openmp_threads():
    return team_openmp_threads()


def set_openmp_threads(int count):
    team_set_openmp_threads(count)


def usable_cpus():
    return team_usable_cpus()


def bound_cpus():
    cdef int cpus[MAX_THREADS_]
    return {cpus[i] for i in range(placement_bound_cpus(cpus))}


def set_core_kinds(bytes kinds):
    core_set_kinds(kinds, len(kinds))


def review_team():
    team_review()


cdef struct extent:
    char *start
    Py_ssize_t size


cdef extent extent_of(const Py_buffer *view) noexcept:
    """From an array's lowest byte to its highest."""
    cdef extent e = extent(<char *>view.buf, view.itemsize if view.len else 0)
    cdef Py_ssize_t reach
    cdef int i
    for i in range(view.ndim if view.len else 0):
        reach = (view.shape[i] - 1) * view.strides[i]
        e.start += min(reach, 0)
        e.size += abs(reach)
    return e


cdef extent measure(array, int flags=PyBUF_STRIDES) except *:
    """NumPy's memory stays where it is for as long as the caller holds the array."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, flags)
    cdef extent e = extent_of(&view)
    PyBuffer_Release(&view)
    return e


def may_overlap(first, second):
    """np.may_share_memory, at a fraction of its cost when the caches are cold."""
    cdef extent a = measure(first), b = measure(second)
    return <size_t>a.start < <size_t>b.start + b.size and <size_t>b.start < <size_t>a.start + a.size


def address(array):
    return <size_t>measure(array).start


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"armkernels made an invalid plan ({what}); please report this")


cdef void *allocate(size_t count, size_t size) except NULL:
    cdef void *memory = PyMem_Calloc(max(count, 1), size)
    if not memory:
        raise MemoryError
    return memory


cdef clamp clamp_of(ends) except *:
    cdef float low, high
    low, high = ends
    return clamp(low != -INFINITY or high != INFINITY, low, high)


cdef struct origin:  # of a step
    const driver *driver
    ptrdiff_t threads  # that were asked for


cdef struct demand:  # on one of a run's arrays
    int64_t bytes
    bint written


@cython.final
cdef class Program:
    """Steps that run in one C call. _program/steps.py says what a step is."""

    cdef program program
    cdef step *steps
    cdef origin *origins
    cdef demand *demands
    cdef Py_ssize_t arrays
    cdef list constants
    cdef bint bound
    cdef int team_size

    def __cinit__(self, list steps not None, plans, int team_size, list patches=None, list values=None):
        """`plans` has the threads and then the numbers of each step and link, or is a Program of the same steps.

        A patch is (step or link, field, slot): that number becomes `values[slot]`. Field -1 is the threads.
        """
        cdef Py_ssize_t i = 0, field, slot, count = sum([1 + len(s.links) for s in steps])
        cdef Program model = plans if type(plans) is Program else None
        self.steps = <step *>allocate(count, sizeof(step))
        self.origins = <origin *>allocate(count, sizeof(origin))
        self.program.steps, self.program.threads = self.steps, 1
        self.team_size = team_size if model is None else model.team_size
        if model is None:
            for s in steps:
                for part in (s, *s.links):
                    require(part is s or (part.driver, part.element) == ("conv", s.element), "links")
                    self.read_plan(part, plans[self.program.count])
        else:
            require(model.program.count == count, "steps")
            for i in range(count):
                memcpy(self.add_plan(model.origins[i]), model.steps[i].job.plan, model.origins[i].driver.structs[0].bytes)
                self.steps[i].job.epilogue = model.steps[i].job.epilogue
        for i, field, slot in patches or ():
            require(0 <= i < count and -1 <= field < <Py_ssize_t>(self.origins[i].driver.structs[0].bytes // sizeof(ptrdiff_t)), "patch")
            if field < 0:
                self.origins[i].threads = values[slot]
            else:
                (<ptrdiff_t *>self.steps[i].job.plan)[field] = values[slot]
        i = 0
        for s in steps:
            self.check(i, s)
            i += 1 + self.steps[i].links

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.program.count):
            PyMem_Free(<void *>self.steps[i].job.plan)
        PyMem_Free(self.steps)
        PyMem_Free(self.origins)
        PyMem_Free(self.demands)

    cdef ptrdiff_t *add_plan(self, origin its_origin) except NULL:
        cdef ptrdiff_t *plan = <ptrdiff_t *>allocate(1, its_origin.driver.structs[0].bytes)
        self.origins[self.program.count], self.steps[self.program.count].job.plan = its_origin, plan
        self.program.count += 1
        return plan

    cdef int read_plan(self, s, list numbers) except -1:
        cdef const driver *d = <const driver *><size_t>drivers[s.element, s.driver]
        cdef step *target = &self.steps[self.program.count]
        cdef Py_ssize_t i
        require(numbers is not None and (len(numbers) - 1) * sizeof(ptrdiff_t) == d.structs[0].bytes, "its length")
        cdef ptrdiff_t *plan = self.add_plan(origin(d, numbers[0]))
        for i in range(1, len(numbers)):
            plan[i - 1] = numbers[i]
        cdef epilogue *e = &target.job.epilogue
        given = s.epilogue
        e.clamp, e.last_clamp, e.curve = clamp_of(given.clamp), clamp_of(given.last_clamp), given.curve
        e.residual_is_late, e.rescales = given.residual_is_late, given.rescales
        e.has_lowest, e.zero = given.has_lowest, given.zero

    cdef int check(self, Py_ssize_t first, s) except -1:
        cdef step *head = &self.steps[first]
        cdef job jobs[MAX_LINKS_ + 1]
        cdef const driver *d = NULL
        cdef const char *fault
        cdef int i
        head.links, head.backwards = len(s.links), s.backwards
        require(head.links <= MAX_LINKS_ and 1 <= self.origins[first].threads <= MAX_THREADS_, "threads and links")
        memset(jobs, 0, sizeof(jobs))
        for i in range(head.links, -1, -1):
            jobs[i], d = head[i].job, self.origins[first + i].driver
            fault = d.check(&jobs[i], head[i].needs)
            if fault:
                require(False, fault.decode())
        head.work = d.describe(jobs)
        head.threads = max(1, min(self.origins[first].threads, max(head.work.main.items, head.work.prepare.items)))
        self.program.threads = max(self.program.threads, head.threads)
        self.program.scratch_bytes = max(self.program.scratch_bytes, head.work.scratch_bytes)
        self.program.shared_bytes = max(self.program.shared_bytes, head.work.shared_bytes)

    @property
    def scratch_bytes(self):
        return program_scratch_bytes(&self.program)

    def bind(self, list operands not None, Py_ssize_t arrays, Py_ssize_t arena_bytes, list values not None):
        """Gives each step and link its operands: None, or a constant or the number of a run's array, with an
        offset in bytes. An offset of ~slot stands for `values[slot]`.
        """
        if self.bound:  # by another thread, alike
            return
        require(self.constants is None and len(operands) == self.program.count, "operands")
        self.constants, self.arrays, self.program.arena_bytes = [], arrays, arena_bytes
        self.demands = <demand *>allocate(arrays, sizeof(demand))
        self.demands[0].bytes = arena_bytes
        cdef Py_ssize_t first = 0
        cdef int i, links
        while first < self.program.count:
            links = self.steps[first].links
            for i in range(links + 1):
                self.bind_step(&self.steps[first + i], operands[first + i], values, i > 1, 0 < i < links)
            first += links + 1
        self.bound = True

    cdef int bind_step(self, step *s, list operands, list values, bint fed, bint feeds) except -1:
        """Within a chain, links are fed by each other and not by arrays."""
        cdef extent constant
        cdef int i
        cdef ptrdiff_t offset
        cdef bint wanted[8]
        for i in range(OPERANDS):
            wanted[i] = s.needs[i] > 0
        wanted[INPUT] &= not fed
        wanted[OUTPUT] &= not feeds
        wanted[RESIDUAL] = s.job.epilogue.residual_is_late
        wanted[SLOPES] = s.job.epilogue.curve in (PRELU, LOOKUP)
        wanted[SCALES], wanted[SHIFTS] = s.job.epilogue.rescales or operands[SHIFTS] is not None, False
        for i in range(OPERANDS):
            operand, s.slots[i].array = operands[i], NO_ARRAY
            if operand is None:
                require(not wanted[i], "an operand is missing")
                continue
            require(s.needs[i] > 0 or i == INPUT, "an operand is not expected")
            operand, offset = operand
            offset = values[~offset] if offset < 0 else offset
            require(offset >= 0, "offset")
            if type(operand) is int:
                s.slots[i].array, s.slots[i].offset = operand, offset
                require(0 <= s.slots[i].array < self.arrays, "slot")
                self.demands[s.slots[i].array].written |= i == OUTPUT
                self.demands[s.slots[i].array].bytes = max(self.demands[s.slots[i].array].bytes, s.slots[i].offset + s.needs[i])
            else:
                constant = measure(operand)
                require(i != OUTPUT and constant.size - offset >= s.needs[i], "a buffer is too short")
                s.job.operands[i] = constant.start + offset
                self.constants.append(operand)

    def run(self, *arrays):
        self.execute(arrays, NULL)

    def time(self, *arrays):
        """Runs, and returns the seconds of each step and link. A chain's time is all in its step."""
        cdef double *seconds = <double *>allocate(self.program.count, sizeof(double))
        try:
            self.execute(arrays, seconds)
            return [seconds[i] for i in range(self.program.count)]
        finally:
            PyMem_Free(seconds)

    cdef int execute(self, tuple arrays, double *seconds) except -1:
        cdef extent e
        cdef ptrdiff_t i, following = 0
        require(self.bound and len(arrays) == self.arrays, "arrays")
        cdef void **starts = <void **>allocate(self.arrays, sizeof(void *))
        try:
            for i in range(self.arrays):
                if self.demands[i].bytes:
                    e = measure(arrays[i], PyBUF_STRIDES | (PyBUF_WRITABLE if self.demands[i].written else 0))
                    require(e.size >= self.demands[i].bytes, "a buffer is too short")
                    starts[i] = e.start
            while following < self.program.count:
                if following:
                    PyErr_CheckSignals()
                with nogil:
                    following = program_run(&self.program, following, starts, self.team_size, seconds)
                if following < 0:
                    raise MemoryError(f"could not allocate {self.scratch_bytes} bytes of scratch")
        finally:
            PyMem_Free(starts)
