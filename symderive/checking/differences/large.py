"""Checking many entries at once along random directions, and halving a failure down to one entry."""

from collections.abc import Callable

import numpy as np

from symderive.checking.differences.probing import Probe, Prober
from symderive.checking.differences.problem import Indices, Vector

_LARGEST = 3


def sweep(prober: Prober, entries: Indices) -> list[Probe]:
    """Random directions: two that move all `entries` alike, and two relative to each one's size."""
    sizes = (prober.problem.typical[entries], prober.problem.scale[entries])
    return [prober.probe(entries, size * prober.random_weights(entries.size)) for size in sizes * 2]


def spot_checks(prober: Prober, entries: Indices) -> list[Probe]:
    """The gradient's largest entries, and the uphill direction, where a factor shows best."""
    gradient = prober.problem.gradient[entries]
    largest = entries[np.argpartition(abs(gradient), -_LARGEST)[-_LARGEST:]]
    probes = [prober.entry(entry) for entry in largest]
    if gradient.any():
        probes.append(prober.probe(entries, prober.problem.scale[entries] * np.sign(gradient)))
    return probes


def narrow(measure: Callable[[Indices, Vector], Probe], probe: Probe) -> Probe:
    """Halve a failing direction for as long as one half fails too."""
    while probe.entries.size > 1:
        # Tied entries may fail only together. They move alike, so this order keeps them in one half.
        order = np.argsort(abs(probe.weights), kind="stable")
        halves = (measure(probe.entries[half], probe.weights[half]) for half in np.array_split(order, 2))
        if (failing := next((half for half in halves if half.fails), None)) is None:
            return probe
        probe = failing
    single = measure(probe.entries, np.ones(1))
    return single if single.fails else probe
