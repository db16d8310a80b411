"""PyTorch extensions: `pytorch` turns a call into a `plan`, `build` gets it, `loader` loads it."""
