"""Checking many entries at once along random directions, and halving a failure down to one entry."""

import numpy as np

from symderive.checking.probing import Probe, Prober
from symderive.checking.problem import Indices

_SAMPLE = 2


def sweep(prober: Prober, entries: Indices) -> list[Probe]:
    """Random directions through all of `entries`: two that move them alike, two relative to each one's size."""
    sizes = (prober.problem.typical[entries], prober.problem.scale[entries])
    return [prober.probe(entries, size * prober.random_weights(entries.size)) for size in sizes * 2]


def spot_checks(prober: Prober, entries: Indices) -> list[Probe]:
    """The largest entries of the gradient, a few others, and the uphill direction, where a factor shows best."""
    gradient = prober.problem.gradient[entries]
    largest = entries[np.argpartition(abs(gradient), -_SAMPLE)[-_SAMPLE:]]
    probes = [prober.entry(entry) for entry in {*largest, *prober.rng.choice(entries, _SAMPLE)}]
    if gradient.any():
        probes.append(prober.probe(entries, prober.problem.scale[entries] * np.sign(gradient)))
    return probes


def narrow(prober: Prober, probe: Probe) -> Probe:
    """Halve a failing direction for as long as one half fails too."""
    while probe.entries.size > 1:
        # Tied entries may fail only together, so neighbours in size stay in one half.
        order = np.argsort(abs(prober.problem.point[probe.entries]), kind="stable")
        halves = (prober.probe(probe.entries[half], probe.weights[half]) for half in np.array_split(order, 2))
        if (failing := next((half for half in halves if half.fails), None)) is None:
            return probe
        probe = failing
    single = prober.entry(probe.entries[0])
    return single if single.fails else probe
