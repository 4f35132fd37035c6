"""Running engines: one small interface, with TensorRT and ONNX Runtime behind it."""
