"""ColossalAI's and EnergonAI's layer norm: apex's, with the output in the type of the weight."""

from .layer_norm import backward_affine
from .layer_norm import forward_affine_mixed_dtypes as forward_affine

__all__ = ["backward_affine", "forward_affine"]
