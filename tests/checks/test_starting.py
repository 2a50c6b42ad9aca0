"""What keeps importing, loading and the first call quick."""

import dataclasses
import gc
import pickle
import pprint
from typing import ClassVar

import pytest
from support import TESTS, run_script

from armkernels._checks.collector import without_collection
from armkernels._checks.records import Record, replace


class Point(Record):
    kind: ClassVar[str] = "point"
    x: int
    y: int = 2


class Pixel(Point):
    colour: str = "red"


class Unique(Point, eq=False):
    pass


def test_a_record_acts_as_a_frozen_dataclass():
    pixel = Pixel(1, colour="blue")
    assert repr(pixel) == pprint.pformat(pixel) == "Pixel(x=1, y=2, colour='blue')"
    assert dataclasses.asdict(pixel) == {"x": 1, "y": 2, "colour": "blue"}
    assert replace(pixel, y=3) == dataclasses.replace(pixel, y=3) == Pixel(1, 3, "blue") != pixel
    assert len({pixel, pickle.loads(pickle.dumps(pixel)), Pixel(1), Point(1), Unique(1), Unique(1)}) == 5
    for change in lambda: setattr(pixel, "x", 0), lambda: delattr(pixel, "x"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            change()
    for wrong in lambda: Point(), lambda: Point(1, 2, 3), lambda: Point(1, x=1), lambda: Point(z=1):
        with pytest.raises(TypeError, match="argument"):
            wrong()


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_collector_is_left_as_it_was(was_enabled):
    @without_collection
    def fail():
        raise ValueError(without_collection(gc.isenabled)(), gc.isenabled())

    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(ValueError, match="False, False"):
            fail()
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


@pytest.mark.native
def test_a_child_that_is_forked_during_a_pause_collects():
    script = """
        import gc, os
        from armkernels._checks.collector import without_collection

        @without_collection
        def fork():
            if not os.fork():
                os._exit(gc.isenabled())
            return os.waitstatus_to_exitcode(os.wait()[1])

        print(fork())
    """
    assert run_script(script) == ["1"]


@pytest.mark.native
def test_a_model_imports_only_what_it_uses():
    script = f"""
        import sys, numpy as np
        before = set(sys.modules)
        import armkernels as ak
        network = ak.load({str(TESTS / "compat/two_signatures.tflite")!r})
        network(*[np.ones([n or 1 for n in x.shape], x.dtype) for x in network.inputs])
        print(*set(sys.modules) - before)
    """
    imported = {name.removeprefix("armkernels.") for name in run_script(script)}
    unused = """
        dataclasses logging random _onnx _graph.function _model.pickling _graph.passes.attention
        _graph.passes.halves _model.operators.recurrent _model.operators.signals
    """
    assert "_model.operators.arithmetic" in imported
    assert not imported.intersection(unused.split())


@pytest.mark.native
def test_threads_that_race_for_an_operator_find_all_its_versions():
    script = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from armkernels._model.operators import TABLE
        sys.setswitchinterval(1e-6)
        names = ["Softmax", "Resize", "LSTM", "DFT"] * 4
        found = list(ThreadPoolExecutor(16).map(lambda name: len(TABLE[name]), names))
        print(found == [len(dict(TABLE)[name]) for name in names], max(found) > 1)
    """
    assert run_script(script) == ["True", "True"]
