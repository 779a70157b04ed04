"""Exporting a trained policy as an ONNX graph."""
