"""A damaged model is clearly refused, or gives what ONNX Runtime does. `make fuzz` keeps it going."""

import numpy as np
from graphs import floats, small_chooser, small_detector
from mutants import INTEGERS, fuzz_reader, other_number
from onnx import ModelProto, helper, numpy_helper
from support import noise
from test_structure import YES, counting_loop, nested, running_sum

from armkernels._model.operators import TABLE

STANDARD = [name for name in TABLE if "." not in name]


def originals():
    models = [
        *[(small_detector(), [noise(2, 2, 4, 4)])] * 2,
        (small_chooser(), [noise(3, 2), YES]),
        (nested(3), [floats(1, 2), YES]),
        (counting_loop("n c x"), [floats(1, 2), YES, np.array(9)]),
        (running_sum(scan_input_axes=[0, 0], scan_output_directions=[1]), [noise(4, 3)]),
    ]
    return [(proto.SerializeToString(), arrays) for proto, arrays in models]


def scopes(graph, outer=()):
    """Yield each graph that has nodes, and the names that come from outside those."""
    names = [*outer, *(value.name for value in (*graph.input, *graph.initializer))]
    if graph.node:
        yield graph, names
    for i, node in enumerate(graph.node):
        for attribute in node.attribute:
            yield from scopes(attribute.g, [*names, *results(graph.node[:i])])


def results(nodes):
    return [name for node in nodes for name in node.output]


def numbers(message):
    """Yield each message that holds a number, with that field. Sizes, types and opsets are among them."""
    for field, value in message.ListFields():
        items = value if hasattr(value, "append") else [value]
        if field.message_type:
            for item in items:
                yield from numbers(item)
        elif isinstance(items[0], int | float):
            yield message, field.name


def change_graph(data, rng):
    proto = ModelProto.FromString(data)
    for _ in range(rng.randint(1, 2)):
        graph, names = rng.choice([*scopes(proto.graph)] or [(None, None)])
        if graph is None:
            break
        i = rng.randrange(len(graph.node))
        node, earlier = graph.node[i], [*names, *results(graph.node[:i])] or [""]
        match rng.randrange(10):
            case 0:
                replace_operator(node, earlier, rng)
            case 1:
                rewire(
                    rng.choice([node.input] * 3 + [node.output]), ["", *earlier, *results(graph.node)], rng
                )
            case 2 | 3:
                add_attribute(node, rng)
            case 4:
                change_number(rng.choice([proto, node]), rng)
            case 5:
                change_number(node if node.attribute else graph, rng)
            case 6 if graph.output:
                rng.choice(graph.output).name = rng.choice([*earlier, *node.output])
            case 7 if graph.input:
                for size in rng.choice(graph.input).type.tensor_type.shape.dim:
                    size.dim_value = rng.choice([size.dim_value, 0, 1, 2, 5])
            case _ if graph.initializer:
                change_weight(rng.choice(graph.initializer), rng)
            case _:
                add_attribute(node, rng)
        if graph is proto.graph and node.output and rng.random() < 0.5:  # or a later node would object first
            del graph.output[:]
            graph.output.add(name=node.output[0])
    return proto.SerializeToString()


def rewire(ends, names, rng):
    ends.append(rng.choice(names))
    ends[rng.randrange(len(ends))] = ends[-1]
    del ends[len(ends) - rng.choice([0, 1, 1, 1, 2]) :]


def change_number(root, rng):
    if places := list(numbers(root)):
        message, name = rng.choice(places)
        value = getattr(message, name)
        try:
            if hasattr(value, "append"):
                i = rng.randrange(len(value))
                value[i] = other_number(value[i], rng)
            else:
                setattr(message, name, other_number(value, rng))
        except ValueError:  # the field can't hold it
            pass


def change_weight(weight, rng):
    try:
        values = numpy_helper.to_array(weight).copy()
    except (KeyError, TypeError, ValueError):  # it is damaged already
        return
    if values.size and values.dtype.kind in "iuf" and rng.random() < 0.6:
        i = rng.randrange(values.size)
        values.flat[i] = np.array(other_number(values.flat[i].item(), rng), float).astype(values.dtype)
    elif values.dtype.kind in "biuf":
        retyped = values.astype(rng.choice(["f2", "f8", "i8", "u1", "?"]))
        values = rng.choice([retyped, values[None], values.T, values.ravel()[:1], values.ravel()[:0]])
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))


def replace_operator(node, earlier, rng):
    node.op_type, node.domain = rng.choice(STANDARD), ""
    operator = TABLE[node.op_type][-1]
    count = rng.randint(sum(p.default is p.empty for p in operator.inputs), len(operator.inputs))
    node.input[:] = [*node.input[:1], *rng.choices(earlier, k=count)][:count]
    del node.attribute[:]
    for _ in range(rng.randrange(3)):
        add_attribute(node, rng)


def add_attribute(node, rng):
    versions = TABLE.get(f"{node.domain}.{node.op_type}") or TABLE.get(node.op_type)
    if versions and (attributes := versions[-1].attributes):
        name, number = rng.choice(list(attributes)), rng.choice(INTEGERS)
        annotation = attributes[name].annotation
        if "tuple" in str(annotation):
            value = [number, *rng.choices([1, 2], k=rng.choice([0, 1, 3]))]
        elif "Literal" in str(annotation)[:15]:
            value = rng.choice(annotation.__args__)
        else:
            value = other_number(1.0, rng) if "float" in str(annotation) else number
        for attribute in [a for a in node.attribute if a.name == name]:
            node.attribute.remove(attribute)
        node.attribute.append(helper.make_attribute(name, value))


def has_meaning(_, mutant):
    """With a weight that is no number or can overflow, the order of the arithmetic decides the answer."""
    graphs = [graph for graph, _ in scopes(ModelProto.FromString(mutant).graph)]
    attributes = [attribute for graph in graphs for node in graph.node for attribute in node.attribute]
    weights = [
        *(w for graph in graphs for w in graph.initializer),
        *(a.t for a in attributes if a.t.data_type),
    ]
    values = [*map(numpy_helper.to_array, weights), *(np.float32([a.f, *a.floats]) for a in attributes)]
    return all((np.abs(x.astype(float)) < 1e20).all() for x in values if x.dtype.kind == "f")


def test_fuzz():
    outcomes = fuzz_reader("onnx", originals(), change_graph, has_meaning, range(600))
    assert outcomes.total() < 600 or min(outcomes["right"], outcomes["refused"]) > 50
