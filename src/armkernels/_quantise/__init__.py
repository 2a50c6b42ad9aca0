"""The commands `quantize` and `compare`. Only the first needs ONNX Runtime."""
