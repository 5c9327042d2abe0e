"""The fast path, for a model whose parameters are those of one affine score, z = W @ x + b. Enter by `fit`."""

from symderive.training.optimisers.linear.strategy import fit

__all__ = ["fit"]
