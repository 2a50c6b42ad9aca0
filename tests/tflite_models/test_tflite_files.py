"""What a file holds besides operators, known traps, and files that are bad."""

import io
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_script
from tflite_files import Writer, check, packed, table

import armkernels as ak

F32 = np.float32
ONES = {"strideW": 1, "strideH": 1}


def test_same_padding_is_on_the_far_side():
    m = Writer()
    x = m.input(np.int8([-9, -8, -7, -6]).reshape(1, 1, 4, 1), (1, -10))
    inputs = [x, m.constant(np.ones((1, 1, 3, 1), np.int8), (1, 0)), None]
    m.operator("CONV_2D", inputs, [m.tensor((1, 1, 2, 1), "int8", (1, 0))], "Conv2D", strideW=2, strideH=2)
    network = ak.load(m.file())
    assert network(*m.arrays).ravel().tolist() == [6, 7]
    assert (network.inputs[0].quantization, network.outputs[0].quantization) == ((1, -10), (1, 0))
    assert pickle.loads(pickle.dumps(network)).inputs == network.inputs
    with pytest.raises(TypeError, match="it is quantised"):
        network(m.arrays[0].astype(F32))


def test_uint8_rounds_once():
    m = Writer()
    x = m.input(np.uint8([129, 130, 133, 138]).reshape(1, 1, 4, 1), (1, 128))
    inputs = [x, m.constant(np.full((1, 1, 1, 1), 201, np.uint8), (1, 200)), None]
    m.operator("CONV_2D", inputs, [m.tensor((1, 1, 4, 1), "uint8", (4, 128))], "Conv2D", **ONES)
    assert ak.load(m.file())(*m.arrays).ravel().tolist() == [128, 128, 129, 130]


def dense(size):
    return table("DimensionMetadata", denseSize=size)


def compressed(segments, indices):
    return table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=1,
        arraySegments=table("Int32Vector", values=segments),
        arrayIndicesType=3,
        arrayIndices=table("Uint8Vector", values=indices),
    )


def sparse_layer(columns=(1, 0, 2)):
    m = Writer()
    levels = [dense(2), dense(1), dense(1), compressed([0, 1, 3], list(columns))]
    sparsity, shape = (
        table("SparsityParameters", traversalOrder=[0, 1, 2, 3], dimMetadata=levels),
        (2, 1, 1, 3),
    )
    w = m.constant(np.float16([2, 3, 0.5]), shape=shape, sparsity=sparsity)
    w = m.operator(
        "DEQUANTIZE", [m.operator("DENSIFY", [w], [m.tensor(shape, "float16")])], [m.tensor(shape)]
    )
    m.operator("CONV_2D", [m.input(F32([[[[1, 10, 100]]]])), w], [m.tensor((1, 1, 1, 2))], "Conv2D", **ONES)
    return m


def test_sparse_halves():
    m = sparse_layer()
    assert ak.load(m.file())(*m.arrays).ravel().tolist() == [20, 53]


def test_sparse_blocks():
    m = Writer()
    levels = [dense(2), compressed([0, 2, 3], [0, 2, 1]), dense(2), dense(2)]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1, 2, 3], blockMap=[0, 1], dimMetadata=levels)
    w = m.constant(np.arange(1, 13, dtype=F32), shape=(4, 6), sparsity=sparsity)
    inputs = [m.input(np.ones((4, 6), F32)), m.operator("DENSIFY", [w], [m.tensor((4, 6))])]
    m.operator("MUL", inputs, [m.tensor((4, 6))], "Mul")
    check(m)


@pytest.mark.parametrize(
    ("step", "masks", "wanted"),
    [(-1, {"beginMask": 1, "endMask": 1}, [4, 3, 2, 1]), (1, {"shrinkAxisMask": 1}, 4)],
)
def test_slices_at_the_end(step, masks, wanted):
    m = Writer()
    m.operator(
        "STRIDED_SLICE",
        [m.input(F32([1, 2, 3, 4])), [-1], [0], [step]],
        [m.tensor()],
        "StridedSlice",
        **masks,
    )
    assert ak.load(m.file())(*m.arrays).tolist() == wanted


def test_mediapipes_transposed_convolution():
    m = Writer()
    inputs = [m.input(F32([1, 2]).reshape(1, 1, 2, 1)), F32([1, 10]).reshape(1, 1, 2, 1), F32([0.5])]
    m.operator(
        "Convolution2DTransposeBias", inputs, [m.tensor((1, 1, 4, 1))], custom=struct.pack("<3i", 1, 2, 1)
    )
    assert ak.load(m.file())(*m.arrays).ravel().tolist() == [1.5, 10.5, 2.5, 20.5]


def scaler():
    """t3 = -(t0 * t1), for any number of rows."""
    m = Writer()
    free = {"shapeSignature": [-1, 2]}
    inputs = [m.input(F32([[1, 2]]), **free), m.constant(F32([3, 4]))]
    m.operator(
        "NEG", [m.operator("MUL", inputs, [m.tensor((1, 2), **free)], "Mul")], [m.tensor((1, 2), **free)]
    )
    m.file()
    return m


@pytest.mark.parametrize("field", ["builtinCode", "deprecatedBuiltinCode"])
def test_the_code_is_the_larger_field(field):
    m = scaler()
    setattr(m.model.operatorCodes[0], field, 0)
    assert ak.load(m.file())([[1, 2]]).tolist() == [[-3, -8]]


@pytest.mark.parametrize("offset", [4096, 4097])
def test_a_buffer_outside_the_flatbuffer(offset):
    m = scaler()
    m.model.buffers[1] = table("Buffer", offset=offset, size=8)
    data = m.file().ljust(offset, b"\0") + F32([5, 6]).tobytes()
    assert ak.load(data)([[1, 2]]).tolist() == [[-5, -12]]
    with pytest.raises(ValueError, match="truncated"):
        ak.load(data[:-1])


def test_free_sizes_inner_outputs_and_metadata(tmp_path):
    m = scaler()
    m.model.buffers.append(table("Buffer", data=list(b"1.5.0\0\0")))
    m.model.metadata = [
        table("Metadata", name="version", buffer=2),
        table("Metadata", name="bytes", buffer=1),
    ]
    (path := tmp_path / "misnamed.onnx").write_bytes(m.file())
    for source in path, io.BytesIO(m.file()), bytearray(m.file()):
        network = ak.load(source, outputs=["t2", "t3", "t0"])
        assert [(i.name, i.shape, i.quantization) for i in network.inputs] == [("t0", (None, 2), None)]
        assert [y[2].tolist() for y in network(np.ones((3, 2), F32))] == [[3, 4], [-3, -4], [1, 1]]
        assert network.metadata == {"version": "1.5.0"}
    with pytest.raises(ValueError, match="'t9' is no tensor"):
        ak.load(path, outputs=["t9"])


def test_names_may_repeat():
    m = scaler()
    for tensor in m.graph.tensors:
        tensor.name = "same"
    assert ak.load(m.file())(same=[[1, 2]]).tolist() == [[-3, -8]]


def test_signatures():
    m = scaler()
    other = Writer(m)
    other.operator("SUB", [other.input(F32([0])), other.input(F32([0]))], [other.tensor((1,))], "Sub")
    other.file()
    b, a, y = (table("TensorMap", name=name, tensorIndex=i) for name, i in (("b", 1), ("a", 0), ("y", 2)))
    m.model.signatureDefs = [
        table("SignatureDef", inputs=[b, a], outputs=[y], signatureKey="sub", subgraphIndex=1)
    ]
    network = ak.load(m.file(), signature="sub")
    assert [info.name for info in network.inputs + network.outputs] == ["a", "b", "y"]
    assert network(b=[1], a=[5]).tolist() == [4]
    assert ak.load(m.file()).inputs[0].name == "t0"
    with pytest.raises(ValueError, match="no signature 'add'; it has 'sub'"):
        ak.load(m.file(), signature="add")
    with pytest.raises(TypeError, match="signature must be a name"):
        ak.load(m.file(), signature=0)


def counter():
    """Adds its input to a variable that starts at 10."""
    m = Writer()
    start = Writer(m)
    m.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    first, handle = (
        w.operator("VAR_HANDLE", [], [w.tensor((), "resource")], "VarHandle", sharedName="n")
        for w in (start, m)
    )
    start.operator("ASSIGN_VARIABLE", [first, F32([10])], [])
    old = m.operator("READ_VARIABLE", [handle], [m.tensor((1,))])
    new = m.operator("ADD", [old, m.input(F32([1]))], [m.tensor((1,))], "Add")
    m.operator("ASSIGN_VARIABLE", [handle, new], [])
    m.file(new)
    return m


def test_variables():
    network = check(counter(), calls=3)
    assert len(network.inputs) == len(network.outputs) == 1
    network([0])[:] = 99  # a result is the caller's own
    network.plan([1]), network.profile([1])
    assert network([1]) == 14
    assert pickle.loads(pickle.dumps(network))([1]) == 11
    network.reset()
    assert network([1]) == 11
    with pytest.raises(TypeError, match="keeps variables"):
        ak.compile(lambda x: network(x))(F32([1]))


def test_calls_take_turns():
    network = ak.load(counter().file())
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: network([1]).item(), range(200))) == list(range(11, 211))


def test_it_needs_only_numpy(tmp_path):
    (path := tmp_path / "model").write_bytes(scaler().file())
    script = f"""
        import sys
        sys.modules["onnx"] = sys.modules["flatbuffers"] = None
        import armkernels as ak
        print(ak.load({str(path)!r})([[1, 2]]).sum(), "armkernels._onnx" in sys.modules)
    """
    assert run_script(script) == ["-11.0", "False"]


def custom(name):
    return then(name, custom=b"")


def then(name, *inputs, **options):
    return lambda m: m.graph.outputs.append(m.operator(name, [3, *inputs], [m.tensor()], **options))


def reads_its_own_empty_output(name):
    return lambda m: m.graph.outputs.append(m.operator(name, [empty := m.tensor((0,))], [empty]))


def calls_itself(m):
    m.graph.outputs = [m.operator("IF", [np.True_, 0], [m.tensor()], "If")]


def doubles_at_each_level(m):
    for level in range(1, 26):
        m.graph.outputs = [
            m.operator(
                "IF", [np.True_, 0], [m.tensor()], "If", thenSubgraphIndex=level, elseSubgraphIndex=level
            )
        ]
        m = Writer(m)
        m.graph.outputs = [m.input(F32([0]))]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (custom("edgetpu-custom-op"), "Edge TPU; use its CPU twin"),
        (custom("Flex\x1bErf"), r"custom operator Flex\\x1bErf is not supported"),
        (custom("ADD"), "custom operator ADD is not supported"),
        (custom("TFLite_Detection_PostProcess"), "damaged"),
        (lambda m: setattr(m.model.operatorCodes[0], "builtinCode", 27), "operator SVDF is not supported"),
        (lambda m: setattr(m.model.operatorCodes[0], "builtinCode", 999), "number 999 is not supported"),
        (lambda m: setattr(m.model, "version", 2), "version 2"),
        (lambda m: setattr(m.model, "subgraphs", []), "subgraph 0, but has 0"),
        (lambda m: setattr(m.graph.operators[0], "inputs", [0, 7]), "tensor 7, but has 4"),
        (lambda m: setattr(m.graph.operators[0], "inputs", [0, -2]), "tensor -2"),
        (lambda m: setattr(m.graph.operators[0], "inputs", [0, 3]), "cycle"),
        (lambda m: setattr(m.graph.operators[0], "inputs", [0]), "lacks its input"),
        (lambda m: setattr(m.graph.operators[0], "outputs", [3]), "'t2' is read before|written twice"),
        (lambda m: setattr(m.graph.operators[0], "opcodeIndex", 5), "operator code 5"),
        (lambda m: setattr(m.graph.tensors[1], "buffer", 9), "buffer 9"),
        (lambda m: setattr(m.graph.tensors[1], "shape", [3]), "needs 12 bytes, and has 8"),
        (lambda m: setattr(m.graph.tensors[0], "shape", [2**20, 2**20]), "too large"),
        (lambda m: setattr(m.graph.tensors[0], "type", 5), "type string"),
        (then("ADD", 3, kind="Add", fusedActivationFunction=4), "fused tanh"),
        (then("STRIDED_SLICE", [0], [1], [-1], kind="StridedSlice", shrinkAxisMask=1), "positive stride"),
        (then("STRIDED_SLICE", *[[1, 1]] * 3, kind="StridedSlice", ellipsisMask=3), "one ellipsis"),
        (
            then("RESIZE_BILINEAR", [2, 2], kind="ResizeBilinear", alignCorners=True, halfPixelCenters=True),
            "exclude each other",
        ),
        (reads_its_own_empty_output("DEQUANTIZE"), "on a cycle"),
        (reads_its_own_empty_output("NEG"), "written twice"),
        (
            lambda m: m.graph.outputs.append(m.operator("RESHAPE", [3, [-1]], [m.tensor((), "complex64")])),
            "turn float32 into complex64",
        ),
        (calls_itself, "call themselves"),
        (doubles_at_each_level, "too large"),
    ],
)
def test_bad_files(damage, words):
    damage(m := scaler())
    with pytest.raises(ValueError, match=words):
        ak.load(packed(m.model))


def test_bad_sparse_indices():
    with pytest.raises(ValueError, match="sparse indices"):
        ak.load(sparse_layer((1, 0, 3)).file())


def test_every_truncation():
    data = sparse_layer().file().rstrip(b"\0")
    for length in range(8, len(data) - 8):
        with pytest.raises(ValueError, match="truncated or damaged"):
            ak.load(data[:length])
