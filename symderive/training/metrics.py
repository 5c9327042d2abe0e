"""How well a fit does on some rows."""

from dataclasses import dataclass

import numpy as np

from symderive.codegen.blocks import map_blocks
from symderive.training.features import Inputs
from symderive.training.fit import Fit
from symderive.training.tables.table import Floats, Indices
from symderive.training.targets import Encoded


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


def measure(fit: Fit, inputs: Inputs, truth: Encoded) -> Metrics:
    """The rows have every value, and there is at least one."""
    signature, rows = fit.signature, inputs.rows

    def share_of_loss(block: slice) -> float:
        X = fit.feature_map.matrix(inputs.take(block))
        mean = signature.mean_loss(fit.basis_params, X, truth.y[block]) if np.isfinite(X).all() else np.inf
        return mean * len(X) / rows

    loss = sum(map_blocks(share_of_loss, rows, 8 * len(fit.feature_map)))
    if signature.classifies:
        chosen = fit.choose(fit.outputs(inputs))
        if truth.codes is None:  # each entry is a choice of its own
            return Metrics(rows, loss, accuracy=float(np.mean(chosen == (truth.y > 0))))
        count = len(fit.target.classes)
        confusion = np.bincount(truth.codes * count + chosen, minlength=count**2).reshape(count, count)
        return Metrics(rows, loss, accuracy=float(confusion.trace() / rows), confusion=confusion)
    if signature.estimates:
        return Metrics(rows, loss, rmse=_root_mean_square(fit.outputs(inputs) - truth.y))
    return Metrics(rows, loss)


def _root_mean_square(errors: Floats) -> float:
    largest = float(abs(errors).max())
    return largest * float(np.sqrt(np.mean((errors / largest) ** 2))) if 0 < largest < np.inf else largest
