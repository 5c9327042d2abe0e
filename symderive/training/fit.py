"""A trained model, ready to predict."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symderive.codegen.blocks import map_blocks
from symderive.errors import DataError, ModelError
from symderive.files import write_atomically
from symderive.syntax.model import Model
from symderive.training.features import FeatureMap, Inputs
from symderive.training.signature import Signature, signature_of
from symderive.training.tables.selection import describe_stray
from symderive.training.tables.table import Floats, Indices, Table, listing
from symderive.training.targets import Label, Target


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model with its trained parameters, and how a row of data becomes its input."""

    model: Model
    feature_map: FeatureMap
    target: Target
    params: Mapping[str, Floats]  # in the data's own units, for reading
    basis_params: Mapping[str, Floats]  # in the feature map's basis, for predicting
    objective: float  # mean loss + (l2/2) × the squared weights
    converged: bool
    l2: float
    optimizer: str
    rows: int
    notes: tuple[str, ...] = ()
    history: tuple[float, ...] = ()  # the objective at each step; not saved

    def __repr__(self) -> str:
        return f"<Fit of {self.model.title!r}: objective {self.objective:.6g}, converged={self.converged}>"

    @property
    def signature(self) -> Signature:
        return signature_of(self.model)

    @property
    def features(self) -> list[str]:
        """The name of each entry of the input vector."""
        return self.feature_map.names

    @property
    def classes(self) -> list[Label] | None:
        """Sorted; with two, the second is positive."""
        return list(self.target.classes) or None

    @property
    def degree(self) -> int:
        return self.feature_map.basis.degree

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class, as it was labelled, or else the model's `yhat`.

        `X` is an array with the columns in their training order, or a data frame or mapping that names them.
        """
        outputs = self._outputs_for(X)
        if not self.signature.classifies:
            return outputs
        return np.array(self.target.classes or self.signature.domain.values)[self.choose(outputs)]

    def probabilities(self, X: Any) -> Floats:
        """Each row's probability of each class, (N, K), in the order of `classes`."""
        if not self.signature.gives_probabilities:
            raise ModelError("this model's prediction is not a probability; use predict")
        return self.by_class(self._outputs_for(X))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON that `symderive.load_fit` and `symderive predict` read."""
        from symderive.training.saving import dumps

        write_atomically(path, dumps(self))

    def outputs(self, inputs: Inputs) -> Floats:
        """The model's output for each row, or NaN where a row has none."""

        def block(rows: slice) -> Floats:
            part = inputs.take(rows)
            X = self.feature_map.matrix(part)
            usable = part.usable() & np.isfinite(X).all(axis=1)
            X[~usable] = 0
            outputs = np.array(self.signature.outputs(self.basis_params, X))
            outputs[~usable] = np.nan
            return outputs

        return np.concatenate(list(map_blocks(block, inputs.rows, 8 * len(self.feature_map))))

    def choose(self, outputs: Floats) -> Indices:
        """A classifier's choice among the classes or, where each entry is a choice of its own, for each entry."""
        if outputs.ndim == 2 and self.target.classes:
            return outputs.argmax(axis=1)
        return (outputs > self.signature.threshold).astype(np.intp)

    @staticmethod
    def by_class(probabilities: Floats) -> Floats:
        """A column for each class, where the model gives only the positive one's."""
        if probabilities.ndim == 1:
            return np.column_stack([1 - probabilities, probabilities])
        return probabilities

    def obstacle(self, table: Table, inputs: Inputs, row: int) -> str:
        """Why a row has no output."""
        values = [np.isfinite(x[row]) for x in inputs.numbers] + [codes[row] >= 0 for codes in inputs.levels]
        if all(values):
            return f"the prediction for {table.place(row)} is too large to hold."
        (column,) = table.find([self.feature_map.columns[values.index(False)]])
        is_number = values.index(False) < len(inputs.numbers)
        if is_number and column.strays()[row]:
            return describe_stray(table, column, row)
        if is_number or column.text().missing()[row]:
            return f"column {column.name!r} has no value in {table.place(row)}."
        label = column.text()[row].strip()[:60]
        return f"column {column.name!r} has {label!r} in {table.place(row)}, a category that training never saw."

    def _outputs_for(self, X: Any) -> Floats:
        features = self.feature_map
        if has_names(X):
            table = Table.of(X)
        elif features.categories:
            raise DataError(f"this fit has categories, so X must name its columns: {listing(features.columns)}")
        else:
            X = as_matrix(X)
            if X.shape[1] != len(features.numbers):
                raise DataError(f"X has {X.shape[1]} columns, but the fit was trained on {len(features.numbers)}")
            if features.basis.is_raw and self.degree == 1:
                return self.signature.outputs(self.basis_params, X)
            table = Table.of(dict(zip(features.numbers, X.T, strict=True)))
        inputs = features.read(table)
        if not (usable := inputs.usable()).all():
            raise DataError(self.obstacle(table, inputs, int(np.argmin(usable))))
        return self.outputs(inputs)


def has_names(X: Any) -> bool:
    """Whether X is a data frame or a mapping of columns."""
    return isinstance(X, Mapping) or (hasattr(X, "columns") and hasattr(X, "items"))


def as_matrix(X: Any) -> NDArray[Any]:
    """X as (N, D), without a copy if it holds numbers. A vector is one column."""
    if hasattr(X, "toarray"):
        raise DataError("X is a sparse matrix; pass X.toarray()")
    try:
        matrix = np.asarray(X)
        if matrix.dtype.kind not in "biuf":
            matrix = matrix.astype(np.float64, casting="same_kind" if matrix.dtype.kind == "c" else "unsafe")
    except (TypeError, ValueError) as error:
        raise DataError(f"X must be real numbers, in rows of one length: {error}") from error
    if matrix.ndim not in (1, 2):
        raise DataError(f"X must have one row for each example, but its shape is {matrix.shape}")
    return matrix[:, None] if matrix.ndim == 1 else matrix
