"""How far float16 is from float32, for armkernels and for MNN."""
