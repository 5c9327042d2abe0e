"""How well a fit does on some rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symderive.codegen.blocks import map_blocks
from symderive.training.binding import Examples
from symderive.training.fit import Fit
from symderive.training.tables.table import Indices


@dataclass(frozen=True, eq=False)
class Metrics:
    """The mean loss without the penalty, and the accuracy or the error where the model's output has one."""

    rows: int
    loss: float
    accuracy: float | None = None
    rmse: float | None = None
    confusion: Indices | None = None  # [true class, predicted class]

    def figures(self) -> dict[str, float]:
        named = {"loss": self.loss, "accuracy": self.accuracy, "rmse": self.rmse}
        return {name: value for name, value in named.items() if value is not None}


def measure(fit: Fit, examples: Examples) -> Metrics:
    """The rows have every value, and there is at least one. Each counts by its weight, but once in the confusion."""
    signature, rows, truth, weights = fit.signature, examples.rows, examples.truth, examples.weights

    def share_of_loss(block: slice) -> float:
        data = fit.binding.data(examples.take(block))
        finite = all(np.isfinite(array).all() for array in data.arrays.values())
        share = len(data) / rows if weights is None else float(weights[block].sum() / weights.sum())
        return share * signature.mean_loss(fit.basis_params, data) if finite else np.inf

    def mean(values: Any) -> float:
        return float(np.average(np.reshape(values, (rows, -1)).mean(axis=1), weights=weights))

    loss = sum(map_blocks(share_of_loss, rows, 8 * fit.row_cells))
    if signature.classifies:
        chosen = fit.choose(fit.outputs(examples))
        if truth.codes is None:  # each entry is a choice of its own
            return Metrics(rows, loss, accuracy=mean(np.array(fit.labels)[chosen].ravel() == truth.y.ravel()))
        count = len(fit.target.classes)
        confusion = np.bincount(truth.codes * count + chosen, minlength=count**2).reshape(count, count)
        return Metrics(rows, loss, accuracy=mean(chosen == truth.codes), confusion=confusion)
    if signature.estimates:
        errors = fit.outputs(examples).ravel() - truth.y.ravel()
        largest = float(abs(errors).max())
        return Metrics(
            rows, loss, rmse=largest * mean((errors / largest) ** 2) ** 0.5 if 0 < largest < np.inf else largest
        )
    return Metrics(rows, loss)


def losses_on_the_way(fit: Fit, examples: Examples) -> list[tuple[int, float]]:
    """The mean loss of these rows at some epochs of gd or adam."""
    return [(epoch, measure(replace(fit, basis_params=params), examples).loss) for epoch, params in fit.path]
