"""Writes the two small files in tests/compat, which are committed so that its tests need no LiteRT."""

from pathlib import Path

import numpy as np
from tflite_files import Writer, table


def signature(key, writer, inputs, outputs):
    inputs, outputs = (
        [table("TensorMap", name=name, tensorIndex=index) for name, index in side.items()]
        for side in (inputs, outputs)
    )
    return table(
        "SignatureDef", signatureKey=key, subgraphIndex=writer.number, inputs=inputs, outputs=outputs
    )


def two_signatures():
    """Tensors 0 to 4 are x, the weights, their product, its ReLU, and that in int8. The other subtracts."""
    main, free = Writer(), {"shapeSignature": [-1, 2]}
    x, weights = (
        main.input(np.zeros((1, 2), np.float32), **free),
        main.constant(np.float32([[1, 2], [3, -4]])),
    )
    product = main.operator(
        "FULLY_CONNECTED", [x, weights, None], [main.tensor((1, 2), **free)], "FullyConnected"
    )
    y = main.operator("RELU", [product], [main.tensor((1, 2), **free)])
    q = main.operator("QUANTIZE", [y], [main.tensor((1, 2), "int8", (0.5, -3), **free)])
    other = Writer(main)
    a, b = (other.input(np.zeros(2, np.float32)) for _ in "ab")
    other.graph.outputs = [other.operator("SUB", [a, b], [other.tensor((2,))], "Sub")]
    main.model.signatureDefs = [
        signature("dense", main, {"x": x}, {"y": y, "q": q}),
        signature("subtract", other, {"less": b, "from": a}, {"rest": other.graph.outputs[0]}),
    ]
    return main.file(y, q)


def running_sum():
    """Tensor 2 is the sum of every input so far, and tensor 3, the output, is its negative."""
    main, one = Writer(), np.ones((1, 1), np.float32)
    x, state, total, y = (
        main.input(one[None]),
        main.tensor((1, 1), isVariable=True),
        *map(main.tensor, [(1, 1, 1)] * 2),
    )
    main.operator("UNIDIRECTIONAL_SEQUENCE_RNN", [x, one, one, one[0] * 0, state], [total], "SequenceRNN")
    main.operator("NEG", [total], [y])
    return main.file(y)


if __name__ == "__main__":
    for write in two_signatures, running_sum:
        (Path(__file__).parents[1] / "compat" / f"{write.__name__}.tflite").write_bytes(write())
