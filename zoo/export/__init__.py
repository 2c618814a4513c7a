"""A policy outside this package: as an ONNX model, or as a video of it playing."""
