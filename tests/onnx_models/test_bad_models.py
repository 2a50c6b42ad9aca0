"""Files that can't run get a ValueError that says why."""

import hashlib
import itertools
import os

import numpy as np
import pytest
from graphs import floats, graph, ints, model, node, refusal, small_detector
from onnx import TensorProto

import armkernels as ak

X = {"x": [1, 2, 4, 4]}
WEIGHT = np.ones((3, 2, 1, 1), np.float32)


def test_every_truncation():
    data = small_detector().SerializeToString()
    for length in range(len(data)):
        assert "truncated" in refusal(data[:length])


@pytest.mark.parametrize("data", [b"version https://git-lfs", b"PK\x03\x04" + bytes(60), b"<!DOCTYPE html>"])
def test_a_foreign_file_is_shown(tmp_path, data):
    (tmp_path / "m.onnx").write_bytes(data)
    message = refusal(tmp_path / "m.onnx")
    assert "m.onnx' is not an ONNX file" in message
    assert repr(data[:4])[:-1] in message


def test_what_is_no_model_at_all(tmp_path):
    with pytest.raises(FileNotFoundError):
        ak.load(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="model must be a path, bytes, a binary file or an onnx"):
        ak.load(3)
    os.mkfifo(tmp_path / "pipe")
    assert "a folder, a pipe" in refusal(tmp_path) and "a folder, a pipe" in refusal(tmp_path / "pipe")
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(2**31)
    assert "smaller than 2 GB" in refusal(tmp_path / "huge")


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("Relu", "b"), node("Add", "x b", "a"), node("Relu", "a", "b")], "cycle through node 'b'"),
        ([node("Relu", "y")], "cycle through node 'y'"),
        ([node("Add", "x ghost")], "node 'y' reads tensor 'ghost', which is missing"),
        ([node("Relu", "x", "z")], "the output 'y' is no tensor"),
        ([node("Relu", "x"), node("Tanh", "x")], "tensor 'y' is defined twice"),
        ([node("Conv", "x")], "Conv lacks its input weight"),
        ([node("Relu", "x x")], "Relu takes 1 inputs at most"),
        ([node("Concat", "x x")], "Concat lacks its attribute axis"),
        ([node("Concat", "x x", axis=1.5)], "does not support the attribute axis=1.5"),
        ([node("Concat", "x x", axis=4)], "axis 4 is out of range"),
        ([node("Conv", "x w", group=2)], "does not fit 2 channels"),
        ([node("Conv", "x w", strides=[0, 1])], "must be positive"),
        ([node("Conv", "x w", kernel_shape=[3, 3])], "is not its weight's"),
        ([node("Conv", "x w five")], "node 'y' (Conv) can't run on float32 (1, 2, 4, 4)"),
        ([node("BatchNormalization", "x five five five five")], "one value for each channel"),
        ([node("Add", "x five")], "node 'y' (Add) can't run"),
        ([node("Add", "x big")], "must have one type"),
        ([node("Reshape", "x big")], "node 'y' (Reshape) can't run"),
        ([node("Gather", "x big")], "don't fit an axis of 1"),
    ],
)
def test_broken_graphs(nodes, words):
    assert words in refusal(model(nodes, X, w=WEIGHT, five=np.ones(5, np.float32), big=ints(2**32)))


def test_all_that_is_unsupported_is_named_at_once():
    branch = graph(node("Inner", "x", "i", name="inside"), "", "i")
    nodes = [
        node("Unknown", "x", "a", name="first"),
        node("Unknown", "a", "b"),
        node("If", "b", "c", name="choice", then_branch=branch, else_branch=branch),
        node("Resize", "c", "d", name="up", mode="lanczos", sharpen=1),
        node("Relu", "d", "e", name="foreign", domain="com.example"),
        node("Cast", "e", name="words", to=TensorProto.STRING),
        node("GRU", "x", "unused"),
    ]
    assert refusal(model(nodes, X)).splitlines()[1:] == [
        "  node 'first' and 1 more: the operator Unknown is not supported",
        "  node 'inside' and 1 more: the operator Inner is not supported",
        "  node 'up': Resize does not support the attribute mode='lanczos'",
        "  node 'up': Resize does not support the attribute sharpen=1",
        "  node 'foreign': the operator com.example.Relu is not supported",
        "  node 'words': Cast does not support the attribute to=8",
    ]


@pytest.mark.parametrize("opset", [6, 1000])
def test_opsets_out_of_range(opset):
    assert f"has opset {opset}, and opsets 7 to" in refusal(model(node("Relu", "x"), X, opset=opset))


@pytest.mark.parametrize(
    ("dims", "words"),
    [
        ([3, 2, 1, 2], "needs 12 values, but it holds 6"),
        ([-3, -2, 1, 1], "negative size"),
        ([2**20, 2**20, 1, 1], "too large"),
        ([1] * 40, "32 axes at most"),
    ],
)
def test_weights_that_do_not_match_their_shapes(dims, words):
    proto = model(node("Conv", "x w"), X, w=WEIGHT)
    proto.graph.initializer[0].dims[:] = dims
    assert "weight 'w'" in refusal(proto) and words in refusal(proto)


@pytest.mark.parametrize(
    "nodes",
    [
        [node("ConstantOfShape", "huge")],
        [node("Expand", "one huge")],
        [node("Tile", "x huge")],
        [node("Resize", "x - - huge")],
        [node("Pad", "x", pads=[10**4] * 8)],
        [node("Range", "zero far step")],
        [node("Conv", "x w", pads=[10**6] * 4)],
        [node("Add", "column row")],
    ],
    ids=lambda nodes: nodes[0].op_type,
)
def test_shapes_of_terabytes(nodes):
    numbers = {"zero": np.int64(0), "far": np.int64(2**40), "step": np.int64(1), "one": floats(1)}
    vectors = {"column": np.ones((10**6, 1), np.int8), "row": np.ones(10**6, np.int8)}
    proto = model(nodes, X, opset=13, w=WEIGHT, huge=ints(1, 2, 10**6, 10**6), **numbers, **vectors)
    assert "too large" in refusal(proto)


def test_an_input_of_terabytes():
    assert "input 'x': the shape" in refusal(model(node("Relu", "x"), {"x": [1, 3, 10**6, 10**6]}))


def with_external_weight(folder, **entries):
    proto = model(node("Conv", "x w"), X, w=WEIGHT)
    weight = proto.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


def test_external_data_outside_the_folder(tmp_path):
    outside, folder = tmp_path / "model-other", tmp_path / "model"
    outside.write_bytes(WEIGHT.tobytes())
    folder.mkdir()
    (folder / "link").symlink_to(outside)
    for location in outside, "../model-other", "link":
        assert "outside the model's folder" in refusal(with_external_weight(folder, location=location))


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "absent"}, "'absent', is missing"),
        ({}, "is missing"),
        ({"location": "w", "offset": 4}, "truncated"),
        ({"location": "w", "offset": -4}, "has offset '-4'"),
        ({"location": "w", "length": 2**40}, "its shape needs 24 bytes"),
    ],
)
def test_bad_external_data(tmp_path, entries, words):
    (tmp_path / "w").write_bytes(WEIGHT.tobytes())
    assert words in refusal(with_external_weight(tmp_path, **entries))


def test_external_data_needs_a_path(tmp_path):
    assert "loaded by its path" in refusal(with_external_weight(tmp_path, location="w").read_bytes())


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    blob = with_external_weight(tmp_path / "blobs", location="w")
    (tmp_path / "blobs/123").write_bytes(WEIGHT.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/m.onnx").symlink_to(blob)
    (tmp_path / "snapshot/w").symlink_to(tmp_path / "blobs/123")
    assert (ak.load(tmp_path / "snapshot/m.onnx")(np.ones(X["x"], np.float32)) == 2).all()


@pytest.mark.parametrize("length", [{}, {"length": 0}, {"length": 24}])
def test_the_shape_gives_the_length_of_external_data(tmp_path, length):
    (tmp_path / "w").write_bytes(bytes(8) + WEIGHT.tobytes() + bytes(8))
    network = ak.load(with_external_weight(tmp_path, location="w", offset=8, **length))
    assert (network(np.ones(X["x"], np.float32)) == 2).all()


def cache_file(link, contents, is_shared):
    """As huggingface_hub stores one, in a repository called `models--a--b`. Returns the repository's blob."""
    repository = next(folder for folder in link.parents if folder.name == "models--a--b")
    name = hashlib.sha256(contents).hexdigest()
    chain = [link, repository / "blobs" / name, repository.parent / "blobs" / name[:2] / name][
        : 2 + is_shared
    ]
    for path in chain:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, target in itertools.pairwise(chain):
        path.symlink_to(os.path.relpath(target, path.parent))
    chain[-1].write_bytes(contents)
    return chain[1]


def cached_model(tmp_path, location, is_shared, subfolder="onnx"):
    path = tmp_path / "hub/models--a--b/snapshots/0123" / subfolder / "m.onnx"
    cache_file(path, with_external_weight(tmp_path, location=location).read_bytes(), is_shared)
    return path


@pytest.mark.parametrize("model_is_shared", [False, True])
@pytest.mark.parametrize("data_is_shared", [False, True])
@pytest.mark.parametrize(("subfolder", "location"), [("", "w"), ("onnx", "w"), ("onnx", "weights/w")])
def test_hugging_faces_cache(tmp_path, model_is_shared, data_is_shared, subfolder, location):
    path = cached_model(tmp_path, location, model_is_shared, subfolder)
    cache_file(path.parent / location, WEIGHT.tobytes(), data_is_shared)
    (tmp_path / "shortcut").symlink_to(path.parent)
    for way in path, tmp_path / "shortcut/m.onnx":
        assert (ak.load(way)(np.ones(X["x"], np.float32)) == 2).all()


BLOB = "blobs/ab/" + "ab" * 32


@pytest.mark.parametrize("model_is_shared", [False, True])
@pytest.mark.parametrize(
    "other", ["token", "hub/token", "hub/models--c--d/blobs/1", f"hub/{BLOB}.refs", f"elsewhere/{BLOB}"]
)
def test_the_caches_links_lead_to_no_other_file(tmp_path, model_is_shared, other):
    path, other = cached_model(tmp_path, "w", model_is_shared), tmp_path / other
    other.parent.mkdir(parents=True, exist_ok=True)
    other.write_bytes(WEIGHT.tobytes())
    link = path.with_name("w")
    blob = cache_file(link, WEIGHT.tobytes(), True)
    for hop in blob.resolve(), blob, link:
        hop.unlink()
        hop.symlink_to(other)
        assert "outside the model's folder" in refusal(path)


def test_a_model_cannot_name_a_shared_blob(tmp_path):
    path = cached_model(tmp_path, f"../../../../{BLOB}", False)
    (tmp_path / "hub" / BLOB).parent.mkdir(parents=True)
    (tmp_path / "hub" / BLOB).write_bytes(WEIGHT.tobytes())
    assert "outside the model's folder" in refusal(path)


def test_names_stay_text():
    name = "a\x1b[2J\nb" + "c" * 10**5
    message = refusal(model(node(name, "x", name=name), X))
    assert "a\\x1b[2J\\nb" in message and message.count("\n") == 1 and len(message) < 600
    network = ak.load(model(node("Relu", "x", "y\x1b", name=name), X, "y\x1b"))
    assert "\x1b" not in repr(network) + str(network.profile(np.ones(X["x"], np.float32)))


def test_an_output_of_another_type_than_declared():
    assert "declared int64, but is float32" in refusal(model(node("Relu", "x"), X, {"y": ints(1)}))


def test_an_attribute_that_numpy_quotes_stays_text():
    assert "\\x1b" in refusal(model(node("Einsum", "x", equation="i\x1b"), {"x": [2, 2]}))


@pytest.mark.parametrize("operator", ["Elu", "Selu"])
def test_an_infinite_alpha(operator):
    assert "alpha must be finite" in refusal(model(node(operator, "x", alpha=np.inf), X))


def test_an_output_of_no_declared_type_keeps_its_halves():
    x = np.float16([1, -2])
    y, signs = ak.load(model([node("Neg", "x"), node("Less", "x y", "signs")], {"x": x}, "y signs"))(x)
    assert (y.dtype, y.tolist(), signs.dtype) == (np.float16, [-1, 2], bool)


@pytest.mark.parametrize(("bias", "beta", "wanted"), [(0.0, 0.0, [1, 2]), (-2.0, 1.0, [-0.5, -1])])
def test_a_local_norm_whose_base_is_not_positive(bias, beta, wanted):
    norm = node("LRN", "x", size=1, alpha=0.0, bias=bias, beta=beta)
    assert ak.load(model(norm, {"x": [1, 2, 1, 1]}))([[[[1]], [[2]]]]).ravel().tolist() == wanted
