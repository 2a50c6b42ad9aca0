"""Our reader of protobuf's wire format, against protobuf's."""

import contextlib
import io
import random

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from graphs import model, node, refusal, small_chooser, small_detector
from onnx import helper
from support import noise, run_script

import armkernels as ak
from armkernels._onnx import wire


def decoded(data):
    return wire.decode_model(io.BytesIO(data), len(data))


def assert_same(ours, theirs):
    if isinstance(ours, wire.Decoded):
        for name in {name for name, _, _ in ours.by_key.values()} & set(theirs.DESCRIPTOR.fields_by_name):
            # Protobuf drops a number that its enum lacks, and all but the last of a size's alternatives.
            if name not in ("data_location", "type", "dim_value", "dim_param") or is_set(theirs, name):
                assert_same(getattr(ours, name), getattr(theirs, name))
    elif isinstance(ours, str):
        assert ours == (theirs if isinstance(theirs, str) else theirs.decode(errors="surrogateescape"))
    elif isinstance(ours, bytes):
        assert ours == theirs
    elif isinstance(ours, int | float):
        assert ours == theirs or (ours != ours and theirs != theirs) or (ours - theirs) % 2**32 == 0
    else:
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)


def is_set(message, name):
    return any(field.name == name for field, _ in message.ListFields())


def delimited(number, data):
    size, length = len(data), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + data


@pytest.mark.parametrize("count", [0, 1, 9, 20_000])
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_weights_in_their_types_own_fields(dtype, count):
    dtype, rng = np.dtype(dtype), np.random.default_rng(count)
    if dtype.kind in "iu":
        values = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
        values = values >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)  # of every length
    else:
        values = (noise(count) * 100).astype(int if dtype.kind == "b" else dtype).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(dtype)
    weight = helper.make_tensor("w", kind, [count], values)
    assert not weight.HasField("raw_data")
    output = helper.make_tensor_value_info("y", kind, None)
    proto = helper.make_model(helper.make_graph([node("Identity", "w")], "g", [], [output], [weight]))
    proto.opset_import[0].version = 13
    np.testing.assert_array_equal(ak.load(proto.SerializeToString())(), values)


def test_lists_may_be_packed_or_not_and_a_repeated_message_is_merged():
    attribute = b"\x40\x05" + delimited(8, b"\x06\x80\x01") + b"\x40" + b"\xff" * 9 + b"\x01"
    data = delimited(7, delimited(1, delimited(5, attribute))) + delimited(7, delimited(2, b"name"))
    ours = decoded(data)
    assert (list(ours.graph.node[0].attribute[0].ints), ours.graph.name) == ([5, 6, 128, -1], "name")
    assert_same(ours, onnx.load_from_string(data))


@pytest.mark.parametrize("make", [small_chooser, small_detector])
def test_mutated_files_read_as_protobuf_reads_them(make):
    whole, rng, compared = make().SerializeToString(), random.Random(0), 0
    assert_same(decoded(whole), make())
    for _ in range(500):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        with contextlib.suppress(wire.DamagedError, DecodeError, UnicodeDecodeError):
            assert_same(decoded(bytes(data)), onnx.load_from_string(bytes(data)))
            compared += 1
    assert compared > 100


@pytest.mark.parametrize(
    "tensor",
    [
        b"\x00\x00",  # no field has the number 0
        b"\x0b",  # a group
        b"\x08" + b"\x80" * 10 + b"\x01",
        b"\x25\x00\x00",
        delimited(4, b"12345"),
        delimited(7, b"\x01\x80"),
        delimited(7, b"\x80" * 10 + b"\x01"),
        delimited(7, bytes(99) + b"\x80"),
        delimited(7, bytes(99) + b"\x80" * 10 + b"\x01"),
        delimited(9, bytes(20_000))[:-1],
    ],
    ids=range(10),
)
def test_damage_is_refused(tensor):
    assert "damaged" in refusal(delimited(7, delimited(5, tensor)) + b"\x08\x01" * 9)


def test_the_number_of_fields_is_limited(monkeypatch):
    monkeypatch.setattr(wire, "MOST_FIELDS", 1000)
    assert "too large" in refusal(small_detector().SerializeToString() + b"\x08\x01" * 1000)


def test_a_large_weight_is_in_memory_once_and_no_package_is_needed(tmp_path):
    weight = noise(2**20)
    onnx.save(
        model([node("Add", "x w"), node("Relu", "y", "z")], {"x": ["n"]}, "z", w=weight), tmp_path / "m.onnx"
    )
    script = f"""
        import sys, tracemalloc
        sys.modules["onnx"] = sys.modules["google"] = None
        import armkernels as ak
        path = {str(tmp_path / "m.onnx")!r}
        ak.load(path)
        tracemalloc.start()
        ak.load(path)
        print(tracemalloc.get_traced_memory()[1] < {1.2 * weight.nbytes})
        try:
            ak.load(path, outputs=["y"])
        except ImportError as error:
            print("pip install 'armkernels[onnx]'" in str(error))
    """
    assert run_script(script) == ["True", "True"]
