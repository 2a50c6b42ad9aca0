"""The work to be measured, its right answers, and how armkernels does it."""
