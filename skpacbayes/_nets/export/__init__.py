"""Fixed models that run without this package: stock steps, intervals and ONNX."""
