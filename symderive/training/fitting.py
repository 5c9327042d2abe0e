"""Training a model on the rows given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symderive.errors import DataError
from symderive.syntax.loading import ModelLike, load
from symderive.training.basis import Basis
from symderive.training.features import Category, FeatureMap, Inputs, check_size
from symderive.training.fit import Fit, as_matrix, has_names
from symderive.training.optimisers.options import FIRST_ORDER, Options
from symderive.training.signature import Signature, signature_of
from symderive.training.solving import Progress, solve
from symderive.training.tables.labels import merge_spellings
from symderive.training.tables.selection import Request, Selection, select
from symderive.training.tables.table import Floats, Indices, Table
from symderive.training.targets import Encoded, Label, encode_array

# Up to this many cells, least squares gets its monomials in twice float64's precision.
_PRECISE_CELLS = 1 << 18


def train(
    model: ModelLike,
    X: Any,
    y: Any,
    *,
    l2: float | None = None,
    standardize: bool = True,
    degree: int | None = None,
    optimizer: str = "auto",
    lr: float | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    momentum: float = 0.0,
    seed: int = 0,
    positive: Label | None = None,
) -> Fit:
    """Minimise mean loss + (l2/2) × the squared weights over every row given.

    `X` is an (N, D) array, which is read in blocks and never copied, or a data frame or mapping of columns,
    whose text becomes categories. `y` holds labels or numbers. With `l2=None` there is no penalty, unless the
    classes are separable: then a small one is added, and `fit.notes` says so.
    """
    signature = signature_of(load(model))
    options = Options(l2, standardize, optimizer, lr, epochs, batch_size, momentum, seed)
    encoded = encode_array(signature, y, positive)
    degree = 1 if degree is None else degree
    features = _features_of(signature, X, degree, options)
    if len(features.X) != len(encoded.y):
        raise DataError(f"X has {len(features.X):,} rows, but y has {len(encoded.y):,}")
    return fit_features(signature, features, encoded, options)


@dataclass(frozen=True, eq=False)
class Features:
    """The input vectors of the training rows, and how they were made."""

    map: FeatureMap
    X: NDArray[Any]
    numbers: Sequence[Floats] = ()  # the columns that its monomials were made from
    notes: tuple[str, ...] = ()

    @cached_property
    def remainder(self) -> Floats | None:
        """What float64 left out of X."""
        if self.map.basis.degree < 2 or self.X.size > _PRECISE_CELLS:
            return None
        return self.map.basis.rounding(self.X.T, self.numbers).T


def _features_of(signature: Signature, X: Any, degree: int, options: Options) -> Features:
    """Numbers with no powers to take are used where they lie."""
    if has_names(X):
        if degree != 1 or {dtype.kind for dtype in getattr(X, "dtypes", ())} != {"f"}:
            return _features_of_table(signature, Table.of(X), degree, options)
        names, X = tuple(map(str, X.columns)), as_matrix(X)
    else:
        X = as_matrix(X)
        names = ("x",) if X.shape[1] == 1 else tuple([f"x{j}" for j in range(X.shape[1])])
    if degree == 1 or not X.size:
        return Features(FeatureMap(names, (), Basis.raw(len(names), 1)), X)
    check_size(len(X), len(names), (), degree)
    return _features_of_table(signature, Table.of(dict(zip(names, X.T, strict=True))), degree, options)


def _features_of_table(signature: Signature, table: Table, degree: int, options: Options) -> Features:
    selection = select(table, Request(features=tuple(column.name for column in table.columns)), labels=False)
    if len(selection.rows) < len(table):
        row = np.setdiff1d(np.arange(len(table)), selection.rows)[0]
        raise DataError(f"X misses a value in row {row}. Drop such rows or fill them in.")
    columns = Columns.learn(signature, selection, selection.rows)
    return columns.features(signature, columns.inputs, degree, options)


@dataclass(frozen=True, eq=False)
class Columns:
    """A table's feature columns, with the levels that its training rows have."""

    numbers: tuple[str, ...]
    categories: tuple[Category, ...]
    inputs: Inputs  # of every row of the table
    notes: tuple[str, ...]

    @classmethod
    def learn(cls, signature: Signature, selection: Selection, training: Indices) -> "Columns":
        categories, notes = [], []
        for column in selection.categories:
            text, merges = merge_spellings(column, training)
            categories.append(Category(column.name, text.spellings, _bias_absorbs_shift(signature)))
            notes += merges
            if len(text.spellings) == 1:
                notes.append(f"Constant in the training rows, so of no use to the fit: {column.name}.")
        numbers = tuple(column.name for column in selection.numbers)
        plain = FeatureMap(numbers, tuple(categories), Basis.raw(len(numbers), 1))
        return cls(numbers, plain.categories, plain.read(selection.table), tuple(notes))

    def features(self, signature: Signature, training: Inputs, degree: int, options: Options) -> Features:
        check_size(training.rows, len(self.numbers), self.categories, degree)
        feature_map = FeatureMap(self.numbers, self.categories, _basis(signature, training, degree, options))
        X = feature_map.matrix(training)
        if degree > 1 and not (finite := np.isfinite(X).all(axis=0)).all():
            name = feature_map.names[int(np.argmin(finite))]
            raise DataError(f"{name} is too large to hold. Use a lower degree, or smaller units.")
        return Features(feature_map, X, training.numbers, self.notes)


def _bias_absorbs_shift(signature: Signature) -> bool:
    layers = signature.trainer[0].structure.input_layers
    return bool(layers) and all(layer.bias for layer in layers)


def _basis(signature: Signature, training: Inputs, degree: int, options: Options) -> Basis:
    """The best conditioned basis that changes neither the family of functions nor the objective."""
    structure = signature.trainer[0].structure
    # Unstandardised, the penalty and each step of descent are defined on the raw monomials.
    same_in_any_basis = structure.least_squares and not options.l2 and options.method in ("auto", "exact")
    if structure.input_layers and (options.standardize or same_in_any_basis):
        return Basis.around(training.numbers, degree, centre=_bias_absorbs_shift(signature))
    return Basis.raw(len(training.numbers), degree)


def fit_features(
    signature: Signature, features: Features, encoded: Encoded, options: Options, progress: Progress | None = None
) -> Fit:
    """Solve, and give the parameters both in the features' basis and in the data's own units."""
    textbook = options.method in FIRST_ORDER and not options.standardize
    kernel, factors = (signature.kernel, {}) if textbook else signature.trainer
    structure = kernel.structure

    def in_model(params: Mapping[str, Floats]) -> dict[str, Floats]:
        return {name: np.asarray(value * factors[name]) if name in factors else value for name, value in params.items()}

    solution = solve(
        kernel,
        features.X,
        encoded.y,
        signature.sizes(features.X.shape[1], encoded.target.length),
        options,
        names=features.map.names,
        X_remainder=features.remainder if structure.least_squares else None,
        progress=progress,
    )
    return Fit(
        model=signature.model,
        feature_map=features.map,
        target=encoded.target,
        params=in_model(features.map.raw_params(structure.input_layers, solution.params, solution.remainder)),
        basis_params=in_model(solution.params),
        objective=solution.objective,
        converged=solution.converged,
        l2=solution.l2,
        optimizer=solution.optimizer,
        rows=len(features.X),
        notes=(*encoded.notes, *features.notes, *solution.notes),
        history=solution.history,
    )
