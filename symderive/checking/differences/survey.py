"""Choosing the probes for one parameter: each entry of a small one, and random directions through a large one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from symderive.checking.differences import kinks
from symderive.checking.differences.limits import random_weights
from symderive.checking.differences.probing import FEW, Probe, Prober
from symderive.checking.differences.problem import Indices, Parameter, Vector

# The largest entries of a large gradient are probed singly: enough to tell a factor from a chance.
_LARGEST = 3


@dataclass(frozen=True)
class Survey:
    """The evidence on one parameter."""

    parameter: Parameter
    singles: list[Probe]
    """Probes of one entry each."""
    sweeps: list[Probe]
    """Random directions, which stand for the entries that have no probe of their own."""
    others: list[Probe]
    kinked: Indices

    @property
    def probes(self) -> list[Probe]:
        return [*self.singles, *self.sweeps, *self.others]

    @property
    def fails(self) -> bool:
        return any(probe.fails for probe in self.probes)

    @property
    def complete(self) -> bool:
        return len(self.singles) == self.parameter.given.size


def survey(prober: Prober, parameter: Parameter) -> Survey:
    entries = parameter.entries
    if entries.size <= FEW:
        singles = [prober.entry(entry) for entry in entries]
        kinked = entries[[probe.kinked for probe in singles]]
        others = [] if any(probe.fails for probe in singles) else kinks.joint_probes(prober, kinked)
        return Survey(parameter, singles, [], others, kinked)

    gradient = prober.problem.gradient[entries]
    sweeps, kinked = sweep(prober, entries), entries[:0]
    probes = [prober.entry(entry) for entry in entries[np.argsort(abs(gradient))[-_LARGEST:]]]
    if gradient.any():  # a factor shows best uphill
        probes.append(prober.probe(entries, prober.problem.scale[entries] * np.sign(gradient)))
    if any(probe.kinked for probe in [*sweeps, *probes]):
        kinked = kinks.kinked_entries(prober, entries)
    if kinked.size:  # the range of slopes at a kink would hide an error in any other entry
        probes += [prober.entry(entry) for entry in _suspects(prober, kinked)] + kinks.joint_probes(prober, kinked)
        sweeps = sweep(prober, np.setdiff1d(entries, kinked))
    if failing := [probe for probe in [*sweeps, *probes] if probe.fails]:
        probes.append(_narrow(prober.probe, min(failing, key=lambda probe: probe.entries.size)))
    singles = list({probe.entries[0]: probe for probe in probes if _is_single(probe)}.values())
    return Survey(parameter, singles, sweeps, [probe for probe in probes if not _is_single(probe)], kinked)


def sweep(prober: Prober, entries: Indices) -> list[Probe]:
    """Random directions: two that move all `entries` alike, and two relative to each one's size."""
    sizes = (prober.problem.typical[entries], prober.problem.scale[entries]) if entries.size else ()
    return [prober.probe(entries, size * random_weights(entries.size, prober.rng)) for size in sizes * 2]


def _suspects(prober: Prober, kinked: Indices) -> Indices:
    """The kinked entries to probe singly: those that stand out in `grad`, and one that is wrong beside the kink too."""
    chosen = kinks.farthest_out(prober, kinked)[:FEW]
    probe = kinks.flanks(prober, kinked, prober.problem.typical[kinked] * random_weights(kinked.size, prober.rng))
    return np.union1d(chosen, _narrow(partial(kinks.flanks, prober), probe).entries[:FEW]) if probe.fails else chosen


def _narrow(measure: Callable[[Indices, Vector], Probe], probe: Probe) -> Probe:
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


def _is_single(probe: Probe) -> bool:
    return probe.entries.size == 1 and probe.weights[0] == 1
