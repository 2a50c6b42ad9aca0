"""ONNX's own cases, for every model among them whose operators are all in the table."""

import warnings

import numpy as np
import onnx
import pytest
from graphs import runtime_outputs
from onnx.backend.test.case.node import collect_testcases

import armkernels as ak
from armkernels._model.operators import TABLE

LEAST_RUN = 1623  # all that are not refused, with onnx 1.24; later releases add cases

# What a refusal may say: narrow number formats, strings, sequences, training and opsets before 7.
REFUSALS = (
    "its element type",
    "Cast does not support the attribute to=",
    "does not support the attribute block_size",
    "it is not a tensor",
    "training",
    "RoiAlign does not support the attribute mode='max'",
    "the model has opset 1,",
    "Scan is supported from opset 9",
)

# Its expected means count the cells that `ceil_mode` adds. PyTorch and ONNX Runtime don't.
AS_IN_ONNX_RUNTIME = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def arrays(values):
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some cases overflow on purpose
        every_case = collect_testcases(None)
    return [
        case
        for case in every_case
        if all(node.op_type in TABLE and not node.domain for node in nodes_in(case.model.graph))
        and not any(TABLE[node.op_type][0].draws for node in case.model.graph.node)
        # These spell LogSoftmax as log(sum(exp)), which can't give the tiny values that they expect.
        and not ("small_log_probability" in case.name and "expanded" in case.name)
    ]


def with_weights(model, inputs):
    """The model with all inputs but the first stored in it, as real files have them."""
    stored = onnx.ModelProto()
    stored.CopyFrom(model)
    for info, value in list(zip(model.graph.input, inputs, strict=True))[1:]:
        stored.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), info.name))
    return stored


def with_free_sizes(model):
    free = onnx.ModelProto()
    free.CopyFrom(model)
    for i, info in enumerate(free.graph.input):
        for j, size in enumerate(info.type.tensor_type.shape.dim):
            size.dim_param = f"size_{i}_{j}"
    return free


def check(case, form):
    inputs, expected = map(arrays, case.data_sets[0])
    if case.name == AS_IN_ONNX_RUNTIME:
        expected = runtime_outputs(case.model, *inputs)
    network = ak.load(with_free_sizes(case.model) if form == "free sizes" else case.model)
    if form == "stored weights":
        network, inputs = ak.load(with_weights(case.model, inputs)), inputs[:1]
    results = network(*inputs)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert (type(result), result.shape, result.dtype) == (np.ndarray, wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=case.rtol, atol=case.atol)
        else:
            np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("form", ["as it is", "stored weights", "free sizes"])
def test_node_cases(cases, form):
    ran, failures = [], []
    for case in cases:
        try:
            check(case, form)
            ran.append(case)
        except (AssertionError, ValueError) as error:
            if not (isinstance(error, ValueError) and any(words in str(error) for words in REFUSALS)):
                failures.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
    assert not failures, "\n".join(failures)
    assert len(ran) >= LEAST_RUN
    tested = {node.op_type for case in ran for node in case.model.graph.node}
    # ONNX's cases for the others are random, or have sequences as inputs or outputs.
    tested |= {"ImageScaler", "SimplifiedLayerNormalization"}  # ONNX Runtime has these, and ONNX doesn't
    assert {
        name for name in TABLE if "." not in name and "Sequence" not in name and not TABLE[name][0].draws
    } <= tested


def test_the_table_knows_every_attribute_by_its_name_and_default():
    from armkernels._model.model import NEWEST_OPSET, OLDEST_OPSET
    from armkernels._model.operators import find

    checked = 0
    for schema in onnx.defs.get_all_schemas_with_history():
        opset = max(schema.since_version, OLDEST_OPSET)
        if schema.domain or schema.name not in TABLE or schema.deprecated or opset > NEWEST_OPSET:
            continue
        if onnx.defs.get_schema(schema.name, opset).since_version != schema.since_version:
            continue
        if opset < TABLE[schema.name][0].since:
            continue
        operator = find(schema.name, opset)
        for name, attribute in schema.attributes.items():
            where = schema.name, opset, name
            if name not in operator.attributes:
                unsupported = "sparse_value", "value_string", "value_strings"
                assert name in unsupported or name in [p.name for p in operator.inputs], where
            elif attribute.default_value.type:
                ours, theirs = operator.attributes[name].default, attribute.default_value
                theirs = onnx.helper.get_attribute_value(theirs)
                theirs = theirs.decode().replace("bilinear", "linear") if type(theirs) is bytes else theirs
                theirs = tuple(map(bytes.decode, theirs)) if name == "activations" else theirs
                assert ours == theirs or np.array_equal(np.float32(ours), theirs), where
                checked += 1
    assert checked > 300
