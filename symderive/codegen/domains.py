"""A target's domain both validates data and generates test points."""

from __future__ import annotations

import numpy as np

from symderive.algebra.quantities import Domain
from symderive.codegen.runtime import Array

SUM_TOLERANCE = 1e-6


def outside(domain: Domain, values: Array) -> Array:
    """For each row, whether it is not in the domain."""
    if domain.values:
        low, high = domain.values
        wrong = (values != low) & (values != high)
    else:
        wrong = ~np.isfinite(values)
        if domain.nonnegative:
            wrong |= values <= 0 if domain.positive else values < 0
    if domain.sums_to_one:
        with np.errstate(invalid="ignore"):
            off = np.abs(values @ np.ones(values.shape[-1]) - 1) > SUM_TOLERANCE
        wrong = wrong | off[..., None] if off.any() else wrong
    return wrong.reshape(len(values), -1).any(axis=1) if wrong.any() else np.zeros(len(values), bool)


def sample(domain: Domain | None, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Random points of the domain; of the real line if there is none."""
    if domain is None or not (domain.values or domain.nonnegative):
        return rng.normal(size=shape)
    if domain.one_hot:
        return np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])]
    if domain.sums_to_one:
        return rng.dirichlet(np.ones(shape[-1]), size=shape[:-1])
    if domain.values:
        return rng.choice(np.array(domain.values, float), size=shape)
    return np.asarray(rng.gamma(2.0, size=shape) if domain.positive else rng.poisson(2.0, size=shape), float)
