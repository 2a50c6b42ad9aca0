"""Seeded choices, so that one sweep also varies what it does not name."""

import numpy as np
import pytest
from support import bits


def below(count):
    return int(bits(1, dtype=np.uint32)[0]) % count


def pick(*options):
    return options[below(len(options))]


def sweep(name, values):
    """The last value is ragged in every way, and stands for the rest in the quick subset."""
    return pytest.mark.parametrize(name, [*values[:-1], pytest.param(values[-1], marks=pytest.mark.quick)])
