"""Write ResNet-18's weights and the cropped cat to a file that NumPy alone can read.

PYTHONPATH=tests/helpers python tests/examples/export_model.py OUT.npz
ARMKERNELS_TEST_MODEL=OUT.npz pytest -m model
"""

import runpy
import sys

import numpy as np
from support import ROOT

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    example = runpy.run_path(str(ROOT / "examples" / "resnet18.py"))
    frame = example["load_frame"](ROOT / "examples" / "chelsea.png")
    np.savez(sys.argv[1], frame=frame, **example["load_weights"]())
