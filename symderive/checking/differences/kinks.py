"""Testing kinked entries together.

At a tie in max(a, b) each entry of the gradient may be anything from 0 to 1, but the two must add up to 1.
Such a bond shows along the ridge of the kink, where the loss is smooth. The jumps of the given gradient only
suggest where to look: the loss alone decides.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from symderive.checking.differences.limits import random_weights
from symderive.checking.differences.probing import FEW, Probe, Prober
from symderive.checking.differences.problem import EPSILON, Indices, Vector

# A jump this much weaker than the strongest is the rounding of a limit, in float32 too.
_WEAKEST_JUMP = 1e-5
# The mean of two slopes is compared with that of two limits, each extrapolated from two gradients.
_FLANK_TOLERANCES = 3


def joint_probes(prober: Prober, entries: Indices) -> list[Probe]:
    """Probes that move the kinked `entries` at once."""
    if entries.size < 2:
        return []
    return [prober.probe(entries, weights) for weights in _directions(prober, entries) if weights.any()]


def kinked_entries(prober: Prober, entries: Indices) -> Indices:
    """Those of `entries` at which the given gradient jumps."""
    limits = prober.limits
    jumping = limits.gaps(limits.few)[entries] > 0
    # One entry of a wide tie seldom wins a random crossing, but does once its rivals stand still.
    while (
        not jumping.all() and ((more := limits.gaps(limits.crossing(entries[~jumping]))[entries] > 0) > jumping).any()
    ):
        jumping |= more
    return entries[jumping]


def farthest_out(prober: Prober, entries: Indices) -> Indices:
    """The kinked entries, from the one whose gradient lies farthest from the middle of its limits."""
    distance = abs(_outward(prober) / (prober.limits.gaps(prober.limits.few) + prober.slack))[entries]
    return entries[np.argsort(-np.nan_to_num(distance))]


def flanks(prober: Prober, entries: Indices, weights: Vector) -> Probe:
    """Compare the mean of the left and right slopes with that of `grad` just beside the point.

    This judges nothing at the point itself, but is not blunted by kinks, and so finds suspect entries.
    """
    probe, _ = prober.measure(entries, weights)
    middle = (probe.low + probe.high) / 2
    beside = probe.along(prober.limits.along(entries, weights) + prober.limits.along(entries, -weights)) / 2
    return replace(probe, analytic=beside, low=middle, high=middle, tolerance=_FLANK_TOLERANCES * probe.tolerance)


def _directions(prober: Prober, entries: Indices) -> Iterator[Vector]:
    point, scale = prober.problem.point[entries], prober.problem.scale[entries]
    # Equal entries that move equally stay tied. Zeros may be tied too, or may each be a kink.
    _, group = np.unique(abs(point), return_inverse=True)
    shared = random_weights(entries.size, prober.rng)[group]
    yield shared * point
    yield shared * np.where(point == 0, scale, point)
    # Any other ridge is at right angles to every jump of the gradient.
    crossings = [prober.limits.crossing(entries)[:, entries] for _ in range(min(2 * entries.size, FEW // 2))]
    limits = np.nan_to_num(np.concatenate(crossings), posinf=0, neginf=0)
    _, strengths, normals = np.linalg.svd((limits - limits[0]) * scale, full_matrices=False)
    normals = normals[strengths > _WEAKEST_JUMP * strengths[0]]
    weights = random_weights(entries.size, prober.rng)
    weights -= normals.T @ (normals @ weights)
    yield scale * np.where(abs(weights) > np.sqrt(EPSILON), weights, 0)
    # A gradient outside a round set of subgradients, such as a norm's at zero, is farthest out along itself.
    outward = _outward(prober)[entries]
    yield np.where(abs(outward) > prober.slack[entries], outward, 0)


def _outward(prober: Prober) -> Vector:
    """From the middle of the gradients around the point to the one given at it."""
    return np.nan_to_num(prober.problem.gradient - prober.limits.few.mean(axis=0))
