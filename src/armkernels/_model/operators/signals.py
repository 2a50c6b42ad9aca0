"""Signals"""

# A signal's last axis holds a real value, or a real and an imaginary one.

from typing import Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..model import DTYPES, Array, check_size, working_dtype
from .common import axis_of, one_int, same_dtype
from .steps import numpy_step
from .table import Flag, Known, Tensor, operator

NumberType: TypeAlias = Literal[1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13]


def _check_signal(x: Tensor) -> None:
    if x.dtype.kind != "f":
        raise TypeError(f"its input must be of floats, got {x.dtype}")
    if x.ndim < 2 or x.shape[-1] not in (1, 2):
        raise ValueError(f"its input needs an axis of time, and a last one of 1 or 2, got shape {x.shape}")


def _positive(value: Array, name: str) -> int:
    if (number := one_int(value)) < 1:
        raise ValueError(f"its {name} must be positive, got {number}")
    return number


def _transform(x: Array, length: int, axis: int, inverse: int, onesided: int) -> Array:
    values = x[..., 0]
    if x.shape[-1] == 2:
        values = np.ascontiguousarray(x).view(np.result_type(x.dtype, np.complex64))[..., 0]
    if inverse and onesided:
        return np.fft.irfft(values, length, axis)[..., None].astype(x.dtype)
    y = (np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft)(values, length, axis)
    return np.stack([y.real, y.imag], -1).astype(x.dtype)


def _bins(x: Tensor, length: int, onesided: int) -> int:
    if onesided and x.shape[-1] == 2:
        raise ValueError("a complex signal has no onesided transform")
    return length // 2 + 1 if onesided else length


@operator("DFT", since=17)
def dft_17(
    x: Tensor, dft_length: Known | None = None, *, axis: int = 1, inverse: Flag = 0, onesided: Flag = 0
) -> Tensor:
    return dft(x, dft_length, np.asarray(axis), inverse=inverse, onesided=onesided)


@operator("DFT", since=20)
def dft(
    x: Tensor,
    dft_length: Known | None = None,
    axis: Known | None = None,
    *,
    inverse: Flag = 0,
    onesided: Flag = 0,
) -> Tensor:
    """Runs in NumPy."""
    _check_signal(x)
    along = axis_of(-2 if axis is None else one_int(axis), x.ndim)
    if along == x.ndim - 1:
        raise ValueError("its axis can't be the last, which holds the real and imaginary parts")
    to_real = inverse and onesided
    if dft_length is not None:
        length = _positive(dft_length, "dft_length")
    elif (length := 2 * (x.shape[along] - 1) if to_real else x.shape[along]) < 1:
        raise ValueError(f"its input of shape {x.shape} is too short along axis {along}")
    count = length if to_real else _bins(x, length, onesided)
    shape = check_size((*x.shape[:along], count, *x.shape[along + 1 : -1], 1 if to_real else 2))
    return numpy_step(_transform, x, length, along, inverse, onesided, shape=shape, dtype=x.dtype)


@operator("STFT", since=17)
def stft(
    signal: Tensor,
    frame_step: Known,
    window: Tensor = None,
    frame_length: Known | None = None,
    *,
    onesided: Flag = 1,
) -> Tensor:
    """Runs in NumPy."""
    if signal.ndim == 2:  # as PyTorch exports it, and ONNX Runtime takes it
        signal = signal.reshape((*signal.shape, 1))
    _check_signal(signal)
    if signal.ndim != 3 or (window is not None and window.ndim != 1):
        raise ValueError("its signal must have 3 axes, and its window 1")
    (batch, samples, _), step = signal.shape, _positive(frame_step, "frame_step")
    length = samples if window is None else window.shape[0]
    if frame_length is not None:
        length = _positive(frame_length, "frame_length")
    if window is not None:
        same_dtype(signal, window)
        if window.shape[0] != length:
            raise ValueError(f"its window has {window.shape[0]} values, but its frame_length is {length}")
    if not 1 <= length <= samples:
        raise ValueError(f"its frames of {length} don't fit a signal of {samples}")

    shape = check_size((batch, (samples - length) // step + 1, _bins(signal, length, onesided), 2))
    window = np.ones((), signal.dtype) if window is None else window
    return numpy_step(_transform_frames, signal, window, length, step, onesided, shape=shape)


def _transform_frames(signal: Array, window: Array, length: int, step: int, onesided: int) -> Array:
    frames = sliding_window_view(signal, length, 1)[:, ::step] * window
    y = _transform(frames.swapaxes(2, 3), length, 2, 0, onesided)
    # Exporters spell a phase atan(imaginary / real). Where a steady signal's bin cancels exactly, that is
    # NaN, and ONNX Runtime is saved only by its rounding errors. This stands in for them.
    y[..., 0] = np.where(y.any(-1), y[..., 0], y[:, :, :1, 0] * 1e-15)
    return y


def _as_type(values: Array, output_datatype: int) -> Array:
    dtype = DTYPES[output_datatype]
    return values.astype(dtype).astype(working_dtype(dtype), copy=False)


def _cosines(size: Array, periodic: int, *coefficients: float) -> Array:
    (count,) = check_size((int(one_int(size)),))
    angles = np.arange(count) * (2 * np.pi / max(count if periodic else count - 1, 1))
    return np.asarray(sum(a * np.cos(k * angles) for k, a in enumerate(coefficients)))


def _enter_window(name: str, *coefficients: float) -> None:
    @operator(name, since=17)
    def window(size: Known, *, output_datatype: NumberType = 1, periodic: Flag = 1) -> Tensor:
        return _as_type(_cosines(size, periodic, *coefficients), output_datatype)


_enter_window("BlackmanWindow", 0.42, -0.5, 0.08)
_enter_window("HammingWindow", 25 / 46, -21 / 46)
_enter_window("HannWindow", 0.5, -0.5)


@operator("HammingWindow", since=29)
def hamming_window(
    size: Known,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: NumberType = 1,
    periodic: Flag = 1,
) -> Tensor:
    return _as_type(_cosines(size, periodic, alpha, -beta), output_datatype)


@operator("MelWeightMatrix", since=17)
def mel_weight_matrix(
    num_mel_bins: Known,
    dft_length: Known,
    sample_rate: Known,
    lower_edge_hertz: Known,
    upper_edge_hertz: Known,
    *,
    output_datatype: NumberType = 1,
) -> Tensor:
    bands, length = int(_positive(num_mel_bins, "num_mel_bins")), int(_positive(dft_length, "dft_length"))
    rate, (bins, _) = int(_positive(sample_rate, "sample_rate")), check_size((length // 2 + 1, bands))
    edges = np.array([lower_edge_hertz.item(), upper_edge_hertz.item()], np.float64)
    if not 0 <= edges[0] <= edges[1] < bins * rate / (length + 1):
        raise ValueError(f"its edges, {edges[0]} and {edges[1]} Hz, must rise from 0 to half the sample_rate")
    lowest, highest = 2595 * np.log10(1 + edges / 700)
    mels = lowest + np.arange(bands + 2) * ((highest - lowest) / (bands + 2))
    corners = (length + 1) * (700 * (10 ** (mels / 2595) - 1)) // rate
    low, centre, high, at = corners[:-2], corners[1:-1], corners[2:], np.arange(bins)[:, None]
    rising, falling = (at - low) / np.maximum(centre - low, 1), (high - at) / np.maximum(high - centre, 1)
    triangles = np.where(at == centre, 1, np.maximum(np.where(at < centre, rising, falling), 0))
    return _as_type(triangles, output_datatype)
