"""Applications import from these modules by name, so they are named as ONNX Runtime's are."""
