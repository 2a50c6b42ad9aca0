"""The public 1-D convolution, which is a 2-D one of a single row."""

from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from .._checks.arguments import choice, integer
from .._checks.arrays import Floats, Symbol, destination, floats
from .._core import MAX_REACH
from .._weights.epilogue import ActivationSpec
from .conv import Conv2d
from .layer import Layer


class Conv1d(Layer):
    """A prepared convolution of sequences: `activation(conv(x) + bias + residual)`.

    It takes (N, C, L) or (C, L), of any length. In all else it is like `Conv2d`.

    Parameters
    ----------
    weight : (K, C / groups, k)
        The same in both layouts.
    bias : (K,), optional
    padding : n, (before, after), "valid" or "same"
        A causal layer has `(dilation * (k - 1), 0)`.
    padding_mode : "constant", "edge" or "reflect"
    layout : "NCL" or "NLC"

    Examples
    --------
    >>> import armkernels as ak
    >>> ak.Conv1d([[[1, 10]]], padding=(1, 0))([[1, 2, 3]])
    array([[10., 21., 32.]], dtype=float32)
    """

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        stride: SupportsIndex = 1,
        padding: SupportsIndex | tuple[SupportsIndex, SupportsIndex] | str = 0,
        dilation: SupportsIndex = 1,
        groups: int = 1,
        padding_mode: str = "constant",
        activation: ActivationSpec = None,
        layout: str = "NCL",
    ) -> None:
        super().__init__(weight, bias, ("K", "C / groups", "k"))
        stride, dilation = _one(stride, "stride"), _one(dilation, "dilation")
        layout, sides = choice(layout, "layout", ("NCL", "NLC")), _sides(padding)
        row = Conv2d(
            self._weight[:, :, None],
            self._bias,
            stride=(1, stride),
            padding=sides if isinstance(sides, str) else ((0, 0), sides),
            dilation=(1, dilation),
            groups=groups,
            padding_mode=padding_mode,
            activation=activation,
            layout=layout.replace("L", "HW"),
        )
        self._operation = row._operation
        shared = {name: row._arguments[name] for name in ("groups", "padding_mode", "activation")}
        self._arguments = {
            "stride": stride,
            "padding": sides,
            "dilation": dilation,
            **shared,
            "layout": layout,
        }

    def __call__(
        self, x: ArrayLike, *, residual: ArrayLike | None = None, out: Floats | None = None
    ) -> Floats:
        """Convolve `x`. `residual` has the result's shape, and may be `out`."""
        x, layout = floats(x, "x"), self._arguments["layout"]
        channels, last = self._weight.shape[1] * self._arguments["groups"], layout == "NLC"
        if x.ndim not in (2, 3) or x.shape[-1 if last else -2] != channels:
            axes = f"L, {channels}" if last else f"{channels}, L"
            raise ValueError(f"x must have shape (N, {axes}) or ({axes}), got {x.shape}")
        height = x.ndim - (2 if last else 1)
        as_row: Any = (*[slice(None)] * height, None)
        rows = self._operation.shape(x[as_row].shape)
        shape = rows[:height] + rows[height + 1 :]
        if residual is not None:
            residual = floats(residual, "residual")
            self._operation.check_residual(shape, residual.shape)
            residual = residual[as_row]
        if out is None:
            return self._run(x[as_row], residual, None).reshape(shape)
        if not isinstance(out, Symbol):
            destination(out, shape)  # for its errors
        self._run(x[as_row], residual, out[as_row])
        return out


def _one(value: Any, name: str, least: int = 1) -> int:
    """PyTorch's layers keep these as tuples of one."""
    is_wrapped = isinstance(value, tuple | list) and len(value) == 1
    return integer(value[0] if is_wrapped else value, name, least, MAX_REACH)


def _sides(padding: Any) -> tuple[int, int] | str:
    if isinstance(padding, str):
        return choice(padding, "padding", ("valid", "same"))
    before, after = padding if isinstance(padding, tuple | list) and len(padding) == 2 else (padding, padding)
    return _one(before, "padding", 0), _one(after, "padding", 0)
