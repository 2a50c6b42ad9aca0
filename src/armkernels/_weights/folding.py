"""Batch normalisation, folded into the layer before it."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks.arguments import integer
from .._checks.arrays import Floats, per_channel, real, reals
from .._checks.quiet import quiet


@quiet
def fold_batch_norm(
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    mean: ArrayLike,
    var: ArrayLike,
    gamma: ArrayLike,
    beta: ArrayLike,
    eps: float = 1e-5,
    axis: int = 0,
) -> tuple[Floats, Floats]:
    """Return the weight and bias of one layer that does the work of a layer and its batch norm.

    `axis` is the weight's axis of output channels: 0, or 1 for `ConvTranspose2d`, where the number
    of groups is `len(gamma) // weight.shape[1]`.

    >>> import armkernels as ak
    >>> ak.fold_batch_norm([[3.0]], mean=[1], var=[4], gamma=[1], beta=[0], eps=0)
    (array([[1.5]], dtype=float32), array([-0.5], dtype=float32))
    """
    weight = reals(weight, "weight")
    if weight.ndim == 0 or weight.size == 0:
        raise ValueError(f"weight must have axes, none of them empty, got shape {weight.shape}")
    axis = integer(axis, "axis", -weight.ndim, weight.ndim - 1) % weight.ndim
    count = reals(gamma, "gamma").size
    if axis == 0 and weight.ndim == 4 and count == weight.shape[1] != len(weight):
        raise ValueError(
            f"gamma must have {len(weight)} values, got {count}; for ConvTranspose2d, pass axis=1"
        )
    groups = max(1, count // weight.shape[1]) if axis == 1 else 1
    if len(weight) % groups:
        raise ValueError(
            f"gamma's length implies {groups} groups, which must divide weight's {len(weight)} rows"
        )
    channels = groups * weight.shape[axis]
    given = {
        "gamma": gamma,
        "beta": beta,
        "mean": mean,
        "var": var,
        "bias": np.zeros(channels) if bias is None else bias,
    }
    gamma, beta, mean, var, bias = (
        per_channel(value, name, channels).astype(float) for name, value in given.items()
    )
    variance = var + real(eps, "eps")
    if not np.all(variance > 0):
        raise ValueError(f"var + eps must be positive, got {variance.min()}")

    scale = gamma / np.sqrt(variance)
    along_axis = [weight.shape[axis] if i == axis else 1 for i in range(weight.ndim)]
    folded = weight.reshape(groups, -1, *weight.shape[1:]) * scale.reshape(groups, *along_axis)
    return folded.reshape(weight.shape).astype(np.float32, order="C"), ((bias - mean) * scale + beta).astype(
        np.float32
    )
