"""Choosing the probes for one parameter, and the precision that they reach."""

from dataclasses import dataclass

import numpy as np

from symderive.checking.differences import kinks, large
from symderive.checking.differences.probing import Probe, Prober
from symderive.checking.differences.problem import Indices, Parameter

SMALL = 64
"""Up to this many entries, each is measured on its own."""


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
    """Probe a small parameter entry by entry, and a large one along random directions."""
    entries = parameter.entries
    if entries.size <= SMALL:
        singles = [prober.entry(entry) for entry in entries]
        kinked = entries[[probe.kinked for probe in singles]]
        others = [] if any(probe.fails for probe in singles) else kinks.joint_probes(prober, kinked)
        return Survey(parameter, singles, [], others, kinked)

    sweeps = large.sweep(prober, entries)
    probes = large.spot_checks(prober, entries)
    kinked = entries[:0]
    if any(probe.kinked for probe in [*sweeps, *probes]):
        kinked = kinks.kinked_entries(prober, entries)
    if kinked.size:  # the range of slopes at a kink would hide an error in any other entry
        probes += [prober.entry(entry) for entry in kinks.suspects(prober, kinked)]
        probes += kinks.joint_probes(prober, kinked)
        smooth = np.setdiff1d(entries, kinked)
        sweeps = large.sweep(prober, smooth) if smooth.size else []
    if failing := [probe for probe in [*sweeps, *probes] if probe.fails]:
        probes.append(large.narrow(prober.probe, min(failing, key=lambda probe: probe.entries.size)))
    singles = list({probe.entries[0]: probe for probe in probes if _is_single(probe)}.values())
    return Survey(parameter, singles, sweeps, [probe for probe in probes if not _is_single(probe)], kinked)


def _is_single(probe: Probe) -> bool:
    return probe.entries.size == 1 and probe.weights[0] == 1
