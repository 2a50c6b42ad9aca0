"""Steps over views of buffers, and the programs that run them. Nothing here knows an operation."""

from .copying import copy_into, copy_steps
from .program import Program, weight_bytes
from .recent import Recent
from .steps import (
    AnyStep,
    EpilogueFields,
    Label,
    Loop,
    NumpyStep,
    Operands,
    Packed,
    Step,
    loop_fields,
    loops_over,
)
from .views import Buffer, Order, View, has_whole_strides

__all__ = [
    "AnyStep",
    "Buffer",
    "EpilogueFields",
    "Label",
    "Loop",
    "NumpyStep",
    "Operands",
    "Order",
    "Packed",
    "Program",
    "Recent",
    "Step",
    "View",
    "copy_into",
    "copy_steps",
    "has_whole_strides",
    "loop_fields",
    "loops_over",
    "weight_bytes",
]
