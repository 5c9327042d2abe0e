"""From a table to a fit that was chosen on validation rows and scored once on test rows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from symderive.errors import DataError, SymderiveError
from symderive.syntax.model import Model
from symderive.training.binding import Binding, Examples
from symderive.training.features import check_size
from symderive.training.fit import Fit
from symderive.training.fitting import expand, fit_features
from symderive.training.matching import bind
from symderive.training.metrics import Metrics, measure
from symderive.training.optimisers.options import Options
from symderive.training.signature import NO_OUTPUT, signature_of
from symderive.training.splits import Shares, split
from symderive.training.tables.selection import Request
from symderive.training.tables.table import Indices, Table, counted, listing
from symderive.training.targets import Encoded, Label

# (the candidate's place, step, steps if they are known, objective)
Watcher = Callable[[int, int, int | None, float], None]

# A candidate is marked only if its validation loss is worse than the best by this share.
_CLEARLY_WORSE = 0.25


@dataclass(frozen=True)
class Plan:
    """What to try. Every degree is tried with every penalty."""

    request: Request
    options: Options = field(default_factory=Options)
    shares: Shares = field(default_factory=Shares)
    degrees: tuple[int, ...] = (1,)
    penalties: tuple[float | None, ...] = (None,)
    positive: Label | None = None

    def __post_init__(self) -> None:
        for l2 in self.penalties:
            replace(self.options, l2=l2)  # validates itself
        if len(self) > 1 and not self.shares.validation:
            raise SymderiveError(
                f"comparing {len(self)} candidates needs validation rows, and this --split has none. "
                "Give one --degree and one --l2, or a split such as 80/20/0."
            )

    def __len__(self) -> int:
        return len(self.degrees) * len(self.penalties)


@dataclass(frozen=True, eq=False)
class Candidate:
    fit: Fit
    metrics: Mapping[str, Metrics]  # on the training rows and any validation rows
    verdict: str = ""  # "best", "underfits", "overfits", or none where it is close to the best

    def loss(self, part: str) -> float:
        loss = self.metrics[part].loss
        return math.inf if math.isnan(loss) else loss

    def no_richer_than(self, other: "Candidate") -> bool:
        return self.fit.degree <= other.fit.degree and self.fit.l2 >= other.fit.l2


@dataclass(frozen=True, eq=False)
class Study:
    origin: str
    fit: Fit
    rows: Mapping[str, int]  # of each part, and dropped
    parts: Mapping[str, Examples]  # the rows of each that can be scored, if it has any
    metrics: Mapping[str, Metrics]
    candidates: Sequence[Candidate]


def run_study(model: Model, table: Table, plan: Plan, watcher: Watcher | None = None) -> Study:
    """Levels, centres and scales come from the training rows alone."""
    signature = signature_of(model)
    bound = bind(model, table, plan.request, plan.positive)
    places = split(bound.examples.rows, plan.shares, plan.options.seed, bound.examples.truth.codes)
    bound = bound.learnt_from(places["train"])
    examples, features = bound.examples, bound.binding.feature_map
    notes = [*bound.notes, *_rare_classes(examples.truth, places)]
    if signature.output is None:
        notes.append(NO_OUTPUT)

    check_size(len(places["train"]), len(features.numbers), features.categories, max(plan.degrees))
    usable = examples.usable()
    parts = {}
    for name, rows in places.items():
        if unseen := np.count_nonzero(~usable[rows]):
            notes.append(f"Could not score {counted(int(unseen), f'{name} row')}: training never saw the category.")
        if len(scored := rows[usable[rows]]):
            parts[name] = examples.take(scored)
    if len(plan) > 1 and "validation" not in parts:
        raise DataError(
            f"{counted(examples.rows, 'row')} leave none to compare candidates on. "
            "Give one --degree and one --l2, or a larger validation share in --split."
        )

    candidates = _judged(list(_candidates(bound.binding, parts, plan, watcher)))
    best = next(candidate for candidate in candidates if candidate.verdict == "best")
    metrics = dict(best.metrics)
    if "test" in parts:
        metrics["test"] = measure(best.fit, parts["test"])
    counts = {name: len(rows) for name, rows in places.items()} | {"dropped": bound.dropped}
    fit = replace(best.fit, notes=(*notes, *best.fit.notes))
    return Study(table.origin, fit, counts, parts, metrics, candidates)


def _rare_classes(truth: Encoded, places: Mapping[str, Indices]) -> list[str]:
    if truth.codes is None:
        return []
    names = truth.target.spellings
    counts = np.array([np.bincount(truth.codes[rows], minlength=len(names)) for rows in places.values() if len(rows)])
    rare = np.flatnonzero(counts.any(axis=0) & ~counts.all(axis=0))
    named = listing(f"{names[i]!r} ({counted(int(counts[:, i].sum()), 'row')})" for i in rare)
    return [f"Too rare to be in every part of the split: {named}. Training has every class."] if named else []


def _candidates(
    binding: Binding, parts: Mapping[str, Examples], plan: Plan, watcher: Watcher | None
) -> Iterator[Candidate]:
    training, seen = parts["train"], {name: part for name, part in parts.items() if name != "test"}
    place = 0
    for degree in plan.degrees:
        features = None
        for l2 in plan.penalties:
            options = replace(plan.options, l2=l2)
            # Unstandardised, the basis depends on whether there is a penalty.
            if features is None or not options.standardize:
                features = expand(binding, training, degree, options)
            fit = fit_features(features, options, watcher and partial(watcher, place))
            yield Candidate(fit, {name: measure(fit, part) for name, part in seen.items()})
            place += 1


def _judged(candidates: list[Candidate]) -> list[Candidate]:
    """The best has the least validation loss; of those that tie to rounding, it is the simplest."""
    if len(candidates) == 1:
        return [replace(candidates[0], verdict="best")]
    least = min(candidate.loss("validation") for candidate in candidates)
    rounding = 1e-9 * abs(least) + 1e-20 * max(abs(candidate.loss("train")) for candidate in candidates)

    def within(margin: float) -> list[Candidate]:
        return [one for one in candidates if one.loss("validation") <= least + rounding + margin]

    best = min(within(0), key=lambda candidate: (candidate.fit.degree, -candidate.fit.l2))
    good = within(_CLEARLY_WORSE * abs(least))
    return [replace(one, verdict="best" if one is best else _verdict(one, best, good)) for one in candidates]


def _verdict(candidate: Candidate, best: Candidate, good: list[Candidate]) -> str:
    """One between good candidates is only unlucky. One in no order with them goes by its training loss."""
    simpler = any(candidate.no_richer_than(other) for other in good)
    richer = any(other.no_richer_than(candidate) for other in good)
    if simpler and richer:
        return ""
    closer = candidate.loss("train") < best.loss("train")
    return "overfits" if richer or (closer and not simpler) else "underfits"
