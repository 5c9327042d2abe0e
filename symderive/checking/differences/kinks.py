"""Testing kinked entries together.

At a tie in max(a, b) each entry of the gradient may be anything from 0 to 1, but the two must add up to 1.
Such a bond shows along the ridge of the kink, where the loss is smooth. The jumps of the given gradient only
suggest where to look: the loss alone decides.
"""

from collections.abc import Iterator

import numpy as np

from symderive.checking.differences.large import narrow
from symderive.checking.differences.probing import Probe, Prober
from symderive.checking.differences.problem import Indices, Vector

_MOST_CROSSINGS = 32
_MOST_SINGLES = 256


def joint_probes(prober: Prober, entries: Indices) -> list[Probe]:
    """Probes that move the kinked `entries` at once."""
    if entries.size < 2:
        return []
    return [prober.probe(entries, weights) for weights in _directions(prober, entries) if weights.any()]


def kinked_entries(prober: Prober, entries: Indices) -> Indices:
    """Those of `entries` at which the given gradient jumps."""
    jumping = prober.gaps(prober.limits)[entries] > 0
    # One entry of a wide tie seldom wins a random crossing, but does once its rivals stand still.
    for _ in range(2):
        if not jumping.all():
            jumping |= prober.gaps(prober.crossing(entries[~jumping]))[entries] > 0
    return entries[jumping]


def suspects(prober: Prober, entries: Indices) -> Indices:
    """The kinked entries to probe singly: all of a few, or those of many that look worst."""
    if entries.size <= _MOST_SINGLES:
        return entries
    entries = prober.rng.permutation(entries)
    distance = abs(_outward(prober) / (prober.gaps(prober.limits) + prober.slack))[entries]
    chosen = entries[np.argsort(-np.nan_to_num(distance).round(3), kind="stable")[:_MOST_SINGLES]]
    # A mistake that `grad` also makes beside the kink does not stand out there, but the loss shows it.
    probe = prober.flanks(entries, prober.problem.typical[entries] * prober.random_weights(entries.size))
    return np.union1d(chosen, narrow(prober.flanks, probe).entries[:_MOST_SINGLES]) if probe.fails else chosen


def _directions(prober: Prober, entries: Indices) -> Iterator[Vector]:
    point, scale = prober.problem.point[entries], prober.problem.scale[entries]
    # Equal entries that move equally stay tied. Zeros may be tied too, or may each be a kink.
    _, group = np.unique(abs(point), return_inverse=True)
    shared = prober.random_weights(entries.size)[group]
    yield shared * point
    yield shared * np.where(point == 0, scale, point)
    yield from _ridges(prober, entries)
    # A gradient outside a round set of subgradients, such as a norm's at zero, is farthest out along itself.
    outward = _outward(prober)[entries]
    yield np.where(abs(outward) > prober.slack[entries], outward, 0)
    for _ in range(4):
        yield scale * prober.random_weights(entries.size)


def _ridges(prober: Prober, entries: Indices) -> Iterator[Vector]:
    """Random directions at right angles to every jump of the gradient."""
    scale = prober.problem.scale[entries]
    crossings = (prober.crossing(entries)[:, entries] for _ in range(min(2 * entries.size, _MOST_CROSSINGS)))
    limits = np.nan_to_num(np.concatenate(list(crossings)), posinf=0, neginf=0)
    jumps = (limits - limits[0]) * scale
    _, strengths, normals = np.linalg.svd(jumps, full_matrices=False)
    normals = normals[strengths > 1e-5 * strengths[0]]
    if len(normals) < entries.size:
        for _ in range(2):
            weights = prober.random_weights(entries.size)
            weights -= normals.T @ (normals @ weights)
            yield scale * np.where(abs(weights) > 1e-12, weights, 0)


def _outward(prober: Prober) -> Vector:
    """From the middle of the gradients around the point to the one given at it."""
    return np.nan_to_num(prober.problem.gradient - prober.limits.mean(axis=0))
