"""Standard errors from the derived Hessian, and the reasons not to give any."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from symderive.calculus.structure import Structure
from symderive.errors import Option
from symderive.training.optimisers import Array
from symderive.training.optimisers.minimise import MOST_FOR_HESSIAN, End
from symderive.training.optimisers.minimum import FLAT, Curved
from symderive.training.optimisers.objective import Objective
from symderive.training.optimisers.problem import Result

Params: TypeAlias = Mapping[str, Array]
# Changes of the parameters whose outer products sum to the covariance. A linear map of them maps the covariance too.
Roots: TypeAlias = list[dict[str, Array]]

# A 95% interval reaches this many standard errors to each side.
REACH = NormalDist().inv_cdf(0.975)
# For a log-likelihood the two kinds of error agree. A note is due where they differ by this factor.
DISAGREEMENT = 1.5
# A parameter takes part in a flat direction if it has this share of its largest entry.
INVOLVED = 1e-3


@dataclass(frozen=True, eq=False)
class Estimates:
    """In the data's own units. With `contrasts`, each class's values are differences from the first class's."""

    kind: str
    values: Params
    standard_errors: Params
    contrasts: bool

    @classmethod
    def of(cls, kind: str, params: Params, roots: Roots, classes: Mapping[str, int]) -> "Estimates":
        """`classes` gives the axis of each parameter along which only differences mean anything."""

        def reported(name: str, value: Array) -> Array:
            return value - value.take([0], classes[name]) if name in classes else value

        errors = {name: np.hypot.reduce([abs(reported(name, root[name])) for root in roots]) for name in params}
        return cls(kind, {name: reported(name, value) for name, value in params.items()}, errors, bool(classes))

    def interval(self, name: str) -> tuple[Array, Array]:
        reach = REACH * self.standard_errors[name]
        return self.values[name] - reach, self.values[name] + reach


def class_axes(structure: Structure) -> dict[str, int]:
    """Where a linear model ignores a shift of all its scores: the axis of each parameter that runs over them."""
    if not (structure.linear and structure.shift_invariant):
        return {}
    (layer,) = structure.input_layers
    return {layer.weight.name: 1 - layer.axis} | ({layer.bias.name: 0} if layer.bias else {})


def covariance_roots(result: Result, kind: str, count: float) -> tuple[Roots | None, list[str]]:
    """The roots, or None, and notes. `count` is the number of rows, or the sum of their weights.

    With H the Hessian of the summed loss, the covariance is H⁻¹, or the sandwich H⁻¹ (Σ wᵢ² gᵢgᵢᵀ) H⁻¹.
    """
    objective = result.objective
    if reason := _reason_before(result):
        return _withheld(reason)
    point = objective(objective.from_data_units(result.params))
    curved = Curved.of(objective.hessian(point.theta))
    firm = curved.values > FLAT
    shifts = sum(
        objective.places[name].size // objective.places[name].shape[axis]
        for name, axis in class_axes(objective.structure).items()
    )
    if objective.traits.cornered and (curved.verdict(point) is not End.CONVERGED or not firm.any()):
        return _withheld("the loss has corners, at which it has no Hessian")
    if np.count_nonzero(~firm) > shifts:
        return _withheld(f"the data cannot tell some values of {_involved(objective, curved, ~firm)} apart")
    N, root = len(objective.data), curved.vectors[:, firm] / np.sqrt(curved.values[firm])
    spread, at = np.zeros((root.shape[1],) * 2), 0
    for _, gradients in objective.examples(point.theta):
        weights = objective.weights(slice(at, at := at + len(gradients)))
        scores = gradients @ root if weights is None else gradients @ root * weights[:, None]
        spread += scores.T @ scores / N**2
    notes, ratio = [], np.sqrt(spread.trace() * count / len(spread))
    if kind == "robust":
        if len(spread) >= N:
            return _withheld("there are no more rows than parameters")
        values, vectors = np.linalg.eigh(spread)
        root = root @ vectors * np.sqrt(values.clip(0))
    else:
        root = root / np.sqrt(count)
        if not 1 / DISAGREEMENT < ratio < DISAGREEMENT:
            notes.append(
                f"These standard errors hold only if the loss is the data's negative log-likelihood. Those of "
                f"{Option('errors', 'robust')} need no such thing, and are about {ratio:.2g} times as large."
            )
    return [objective.params(objective.in_data_units(column)) for column in root.T], notes


def _reason_before(result: Result) -> str:
    if result.objective.l2 and result.objective.structure.weights:
        return "the penalty pulls the estimates towards 0"
    if result.end is End.ON_BOUNDARY:
        return "the optimum lies on a boundary"
    if result.end is not End.CONVERGED:
        return "the fit has not converged" + ", and the loss has corners" * result.objective.traits.cornered
    return f"there are over {MOST_FOR_HESSIAN:,} parameters" if result.objective.size > MOST_FOR_HESSIAN else ""


def _withheld(reason: str) -> tuple[None, list[str]]:
    return None, [f"No standard errors are given, because {reason}."]


def _involved(objective: Objective, curved: Curved, flat: Array) -> str:
    shares = abs(curved.vectors[:, flat] * np.where(curved.scale > 0, curved.scale, 1)[:, None]).max(axis=1)
    return ", ".join(name for name, places in objective.places.items() if (shares[places] > INVOLVED).any())
