import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_files():
    """By their stems. `make test-tflite` fetches them."""
    return {path.stem: path for path in Path(os.environ["ARMKERNELS_TEST_TFLITE"]).glob("*.tflite")}
