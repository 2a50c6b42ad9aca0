"""Seeded graphs with large and tiny constants, masks, powers and quotients between their layers."""

import numpy as np

import armkernels as ak

SHAPE = 1, 4, 3, 4
SMALLEST, LARGEST = 2.0**-8, 60_000  # of the largest value in a layer's input or result

# Of two values a and b, a constant k, a constant c for each channel, and a mask m that is an input.
STEPS = [
    *("a * k", "a / k", "a + k", "k - a", "a * c", "a * c + k", "a + b", "a - b", "a * b", "a * b + a"),
    *("(a + b) / 2", "a * a", "a ** 3", "a ** 4", "np.abs(a) ** (1 / 3)", "np.sqrt(np.abs(a))"),
    *("a / b", "k / a", "a / (np.abs(b) + k)", "a / np.maximum(b, k)", "a / (b * b + k)"),
    "a / np.maximum(a.mean(1, keepdims=True), k)",
    "a / np.sqrt((a * a).mean(1, keepdims=True) + k)",
    "a / np.sqrt((a * a).sum(3, keepdims=True))",
    "(a - a.mean(3, keepdims=True)) / np.sqrt(a.var(3, keepdims=True) + k)",
    *("a * m", "a + m * -k", "a + (1 - m) * -1e9", "np.where(m > 0, a, -k)", "a * (b > 0)"),
    *("ak.softmax(a)", "ak.softmax(a + m * -1e9)", "ak.softmax(a @ b.swapaxes(2, 3)) @ a"),
    *("np.maximum(a, 0)", "np.maximum(a, k)", "np.minimum(a, k)", "np.clip(a, -k, k)", "np.maximum(a, b)"),
    *("np.exp(a)", "np.log(a)", "np.log(np.abs(a) + k)", "np.tanh(a)", "1 / (1 + np.exp(-a))"),
    *("a / (1 + np.exp(-a))", "a / (1 + np.exp(-b))", "a - a.mean((2, 3), keepdims=True)"),
    *("ak.avg_pool2d(a, 3, stride=1, padding=1)", "ak.max_pool2d(a, 3, stride=1, padding=1)"),
    "np.concatenate([a, b], 1)[:, 2:6]",
]
CONSTANTS = 1e-30, 1e-12, 1e-8, 1e-5, 1e-3, 0.01, 0.3, 2, 10, 30, 255, 1000, 1e4, 7e4, 1e9, 1e20


class ExtremeGraph:
    """A function of `x` and `mask`. It is built on their values, so that each layer's can be made to fit."""

    def __init__(self, seed, layers=4):
        self._random = random = np.random.default_rng(seed)
        self.x = (random.normal(size=SHAPE) * 10 ** random.uniform(-3, 6)).astype(np.float32)
        self.mask = (random.random(SHAPE) < random.choice([0.5, 1])).astype(np.float32)
        self._steps, self._values = [], [self.x]
        with np.errstate(all="ignore"):
            for _ in range(layers):
                self._add_layer()
                for _ in range(random.integers(5)):
                    self._add_step()

    def __call__(self, x, mask):
        values = [x]
        for step in self._steps:
            values.append(_evaluate(step, values, mask))
        return values[-1]

    def __str__(self):
        return "\n".join(
            f"{i}: {text} with b = value {other}, k = {names.get('k')}: up to {np.abs(value).max():.3g}"
            for i, ((text, other, names), value) in enumerate(
                zip(self._steps, self._values[1:], strict=True), 1
            )
        )

    def _add(self, text, other=0, **names):
        """Only if its values are finite, and not all zero."""
        value = _evaluate((text, other, names), self._values, self.mask)
        if np.isfinite(value).all() and np.abs(value).max() > 1e-30:
            self._steps.append((text, other, names))
            self._values.append(value)

    def _add_step(self):
        random = self._random
        k = np.float32(random.choice(CONSTANTS))
        c = (k * random.lognormal(size=(4, 1, 1))).astype(np.float32)
        self._add(str(random.choice(STEPS)), max(0, len(self._values) - random.integers(1, 5)), k=k, c=c)

    def _size(self):
        return np.exp(self._random.uniform(np.log(SMALLEST), np.log(LARGEST)))

    def _add_layer(self):
        random, peak = self._random, np.abs(self._values[-1]).max()
        if not SMALLEST <= peak <= LARGEST:
            self._add("a * k", k=np.float32(self._size() / peak))
        x, kind = self._values[-1], random.integers(4)
        weight = random.normal(size=[(4, 4), (4, 4, 1, 1), (4, 4, 3, 3), (4, 1, 3, 3)][kind])

        def layer(weight, **options):
            if kind == 0:
                return ak.Linear(weight, **options)
            return ak.Conv2d(
                weight, padding="same", groups=4 // weight.shape[1], algorithm="direct", **options
            )

        weight *= self._size() / layer(np.abs(weight))(np.abs(x)).max()  # so its partial sums fit too
        activation = [None, None, "relu", "silu", "sigmoid"][random.integers(5)]
        self._add("layer(a)", layer=layer(weight, activation=activation))


def _evaluate(step, values, mask):
    text, other, names = step
    return eval(text, {"np": np, "ak": ak, "a": values[-1], "b": values[other], "m": mask, **names})
