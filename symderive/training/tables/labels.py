"""Which spellings in a column of text mean the same label."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from symderive.training.tables.table import Column, Indices, Text, fold, listing, tidy

# A spelling is a slip if the usual one is at least this many times as common.
SLIP_RATIO = 3
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")  # AA, A/a, AaBb


def merge_spellings(column: Column, rows: Indices) -> tuple[Text, list[str]]:
    """These rows' labels, sorted, with slips of spelling put right; and notes that say which."""
    text = column.text()
    counts = dict(zip(text.spellings, text.counts(rows).tolist(), strict=True))
    written = {spelling: count for spelling, count in counts.items() if count}
    seen: Counter[str] = Counter()
    for spelling, count in written.items():
        seen[tidy(spelling)] += count
    usual, apart = _usual_spellings(seen)
    meant = {spelling: usual[tidy(spelling)] for spelling in written}

    notes = []
    ways = Counter(meant.values())
    if slips := [f"{one!r} as {label!r}" for one, label in meant.items() if one != label and ways[label] > 1]:
        notes.append(f"In {column.name!r}, merged other spellings of a label: read {listing(slips)}.")
    if apart:
        notes.append(f"In {column.name!r}, letter case tells labels apart: {listing(map(repr, apart))}.")
    labels = sorted(ways)
    code = {label: i for i, label in enumerate(labels)}
    recode = np.array([code.get(meant.get(spelling, ""), -1) for spelling in text.spellings], np.intp)
    return Text(tuple(labels), recode[text.codes[rows]]), notes


def _usual_spellings(seen: Counter[str]) -> tuple[dict[str, str], list[str]]:
    """Each spelling's label, and the labels that differ only in case.

    Case means something where two spellings are common, where nothing else tells the labels apart, and in
    pairs of one letter: the genotype aa, however rare, is no slip for AA.
    """
    groups: dict[str, list[str]] = {}
    for spelling, _ in seen.most_common():
        groups.setdefault(fold(spelling), []).append(spelling)
    usual: dict[str, str] = {}
    apart = []
    for first, *others in groups.values():
        rare = all(SLIP_RATIO * seen[other] <= seen[first] for other in others)
        slips = rare and len(groups) > 1 and not _GENOTYPE.fullmatch(fold(first))
        usual |= {spelling: first if slips else spelling for spelling in (first, *others)}
        if others and not slips:
            apart += sorted([first, *others])
    return usual, apart


def match_labels(text: Text, labels: Sequence[str]) -> Indices:
    """Each row's place among known labels, or −1. Case counts only where it tells two labels apart."""
    exact = {label: i for i, label in enumerate(labels)}
    alike: dict[str, int] = {}
    for label, i in exact.items():
        alike[_meaning(label)] = -1 if _meaning(label) in alike else i
    places = [exact.get(tidy(spelling), alike.get(_meaning(spelling), -1)) for spelling in text.spellings]
    return np.where(text.missing(), -1, np.array(places, np.intp)[text.codes])


def _meaning(spelling: str) -> str:
    """Programs write the code 2 as 2.0 once its column has a gap."""
    folded = fold(spelling)
    return folded.removesuffix(".0") if folded.removesuffix(".0").lstrip("-").isdigit() else folded
