"""Any copy between two strided views, as a batch of 2-D transposes or of plain runs."""

import numpy as np

from .._checks.arrays import Array
from .._runtime import get_num_threads, threads_for
from .program import Program
from .steps import Operands, Step, loop_fields, loops_over
from .views import View, has_whole_strides


def copy_steps(source: View, target: View) -> list[Step]:
    if 0 in target.shape:
        return []
    size = source.dtype.itemsize
    loops = loops_over(
        target.shape, [tuple([stride * size for stride in v.strides]) for v in (source, target)]
    )
    if loops and loops[-1].strides == (size, size):  # whole rows move, as if they were long elements
        size *= loops.pop().size
    operands, threads = Operands(input=source.lowest, output=target), threads_for(2 * target.nbytes)
    across = [i for i, loop in enumerate(loops[:-1]) if abs(loop.strides[0]) == size]
    if not across or loops[-1].strides[1] != size:
        return [Step("copy", {"run_bytes": size, "loops": loop_fields(loops, 2)}, operands, threads)]
    rows = loops.pop()
    columns = loops.pop(across[0])
    direction = (
        1 if columns.strides[0] > 0 else -1
    )  # reversed columns are read forwards, and written backwards
    plan = {
        "rows": rows.size,
        "columns": columns.size,
        "element_size": size,
        "input_stride": rows.strides[0],
        "output_stride": direction * columns.strides[1],
        "batch": loop_fields(loops, 1),
    }
    return [Step("transpose", plan, operands, threads)]


def copy_into(target: Array, source: Array) -> Array:
    """`np.copyto` for one dtype, and faster where it transposes. The target has no axis reversed."""
    if source.nbytes < 1 << 16 or not has_whole_strides(source):
        np.copyto(target, source)  # planning would take longer, or the drivers can't
    else:
        Program(copy_steps(View.like(source, 1), View.like(target, 2)), 3, get_num_threads()).run(
            None, source, target
        )
    return target
