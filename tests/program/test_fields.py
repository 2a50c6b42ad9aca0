"""Plans and operands cross the bridge by name."""

import numpy as np
import pytest

from armkernels import _core
from armkernels._program import Loop, Operands, Program, Step, View, fields, loop_fields
from armkernels._program.fields import flat_plan, in_slots

pytestmark = pytest.mark.quick

COPY = {"run_bytes": 4, "loops": loop_fields([Loop(3, (4, 8))], 2)}


@pytest.mark.parametrize("driver", _core.DRIVERS)
def test_each_declaration_accounts_for_every_byte(driver):
    size = _core.DRIVERS[driver][0][f"{driver}_plan"][1]
    assert fields._plan_struct(driver).numbers * _core.NUMBER_BYTES == size


def test_a_field_of_another_type_is_noticed():
    with pytest.raises(ValueError, match="but 1 numbers"):
        fields._parse("odd", {"odd": ("{ ptrdiff_t a; float b; }", 2 * _core.NUMBER_BYTES)})


def test_values_are_only_moved_into_the_order_of_the_struct():
    run, size, stride = np.zeros((3, 2))  # these have no truth, hash or integer
    flat = flat_plan("copy", {"loops": loop_fields([Loop(size, (stride,))]), "run_bytes": run})
    assert list(map(id, (flat[0], flat[2], flat[3]))) == list(map(id, (run, size, stride)))
    assert [flat[1], *flat[4:]] == [1] + [0] * (64 * 5 - 2)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"run_bytes": 4}, "copy_plan needs 'loops'"),
        (COPY | {"rows": 1}, "copy_plan has no 'rows'"),
        (COPY | {"loops": {"at": []}}, "loops needs 'rank'"),
        (COPY | {"loops": loop_fields([Loop(1, (0,) * 5)])}, "room for 4"),
    ],
)
def test_wrong_fields_are_refused(plan, message):
    with pytest.raises(ValueError, match=message):
        Program([Step("copy", plan, Operands())], 1, 1)


def test_the_bridge_refuses_a_list_of_the_wrong_length():
    flat = flat_plan("copy", COPY)
    for numbers in flat[:-1], [*flat, 0]:
        with pytest.raises(ValueError, match="its length"):
            _core.Program([Step("copy", COPY, Operands())], [[1, *numbers]], 1)


def test_operands_go_by_their_drivers_names():
    assert in_slots("matmul", {"a": 1, "b": 2, "output": 3}) == [2, 1, *[None] * 5, 3]
    view = View.new((4,), np.dtype(np.float32))
    for driver, names in ("pad", ["weights"]), ("conv", ["fill"]), ("conv", ["slopes", "table"]):
        with pytest.raises(ValueError, match=f"no slot for the operand '{names[-1]}'"):
            in_slots(driver, dict.fromkeys(names, view))
