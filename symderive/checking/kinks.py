"""Testing kinked entries together.

At a tie in max(a, b) each entry of the gradient may be anything from 0 to 1, but the two must add up to 1.
Such a bond shows along the ridge of the kink, where the loss is smooth. The jumps of the given gradient only
suggest where to look: the loss alone decides.
"""

from collections.abc import Iterator

import numpy as np

from symderive.checking.probing import Probe, Prober
from symderive.checking.problem import Indices, Vector

_MOST_CROSSINGS = 48


def joint_probes(prober: Prober, entries: Indices) -> list[Probe]:
    """Probes that move the kinked `entries` at once."""
    if entries.size < 2:
        return []
    return [prober.probe(entries, weights) for weights in _directions(prober, entries) if weights.any()]


def most_suspect(prober: Prober, entries: Indices, count: int) -> Indices:
    """The entries whose given gradient lies farthest out, compared with its values on both sides."""
    entries = prober.rng.permutation(entries)
    reach = abs(prober.jumps[:, entries]).max(axis=0) + prober.slack[entries]
    distance = abs(prober.problem.gradient - _centre(prober))[entries] / reach
    return entries[np.argsort(-np.nan_to_num(distance).round(3), kind="stable")[:count]]


def _directions(prober: Prober, entries: Indices) -> Iterator[Vector]:
    point, scale = prober.problem.point[entries], prober.problem.scale[entries]
    # Equal entries that move equally stay tied. Zeros may be tied too, or may each be a kink.
    _, group = np.unique(abs(point), return_inverse=True)
    shared = prober.random_weights(entries.size)[group]
    yield shared * point
    yield shared * np.where(point == 0, scale, point)
    yield from _ridges(prober, entries)
    # A gradient outside a round set of subgradients, such as a norm's at zero, is farthest out along itself.
    outward = np.nan_to_num(prober.problem.gradient - _centre(prober))[entries]
    yield np.where(abs(outward) > prober.slack[entries], outward, 0)
    for _ in range(4):
        yield scale * prober.random_weights(entries.size)


def _ridges(prober: Prober, entries: Indices) -> Iterator[Vector]:
    """Random directions at right angles to every jump of the gradient."""
    scale = prober.problem.scale[entries]
    crossings = (
        scale * prober.random_weights(entries.size) for _ in range(min(4 * entries.size, _MOST_CROSSINGS))
    )
    jumps = np.array([prober.jump(entries, weights)[entries] * scale for weights in crossings])
    _, strengths, normals = np.linalg.svd(jumps, full_matrices=False)
    normals = normals[strengths > 1e-5 * strengths[0]]
    if len(normals) < entries.size:
        for _ in range(2):
            weights = prober.random_weights(entries.size)
            weights -= normals.T @ (normals @ weights)
            yield scale * np.where(abs(weights) > 1e-12, weights, 0)


def _centre(prober: Prober) -> Vector:
    """The mean of the given gradient on two opposite sides of the point."""
    problem = prober.problem
    move = 1e-6 * problem.scale * prober.random_weights(problem.point.size)
    return (problem.grad(problem.point + move) + problem.grad(problem.point - move)) / 2
