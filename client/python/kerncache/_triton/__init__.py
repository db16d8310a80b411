"""Triton's kernels, host stubs and tuning results. docs/triton.md says what is promised."""
