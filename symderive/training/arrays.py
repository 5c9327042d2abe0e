"""Matching a caller's arrays and data frames to the inputs and targets of a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symderive.algebra.quantities import Quantity
from symderive.errors import DataError, Option
from symderive.syntax.model import Model
from symderive.training.binding import Binding, Bound, Examples
from symderive.training.features import FeatureMap
from symderive.training.matching import check_names, finish, kinds_of, match_inputs, read_inputs, weighted_rows
from symderive.training.signature import given_shape, signature_of, takes_labels
from symderive.training.tables import selection
from symderive.training.tables.selection import Request
from symderive.training.tables.table import Floats, Indices, Table, counted, listing, name_key
from symderive.training.targets import Label, encode_array, entry_names

# The ranges of a larger array would cost a noticeable share of its fit.
_RANGED_CELLS = 1 << 16


def bind_arrays(
    model: Model,
    X: Any,
    y: Any,
    data: Mapping[str, Any],
    weights: Any,
    categories: Sequence[Any],
    positive: Label | None,
) -> Bound:
    """`data` holds inputs and targets by the model's names. `X` and `y` hold the others. Every row is used."""
    check_names(model, data)
    given, notes = {**data, **_split_targets([one for one in model.targets if one.name not in data], y)}, list[str]()
    left = [one for one in model.inputs if one.name not in data]
    if categories and not has_names(X):
        X = as_columns(X, left[0].name if left else "x")
    maps, columns = dict[str, FeatureMap](), dict[str, Floats]()
    if has_names(X) and (categories or len(left) != 1 or not left[0].shape or not _all_floats(X)):
        table = Table.of(X)
        named = [table.columns[one].name if isinstance(one, int) else one for one in categories]
        table, every = selection.with_levels(table, named), np.ones(len(table), bool)
        inputs = match_inputs(left, table, Request(numbers=tuple(one.name for one in table.columns)), [], every, notes)
        numbers, labels = kinds_of(inputs, table, Request(), every)
        if len(rows := selection.complete_rows(table, every, numbers, labels, notes)) < len(table):
            row = np.setdiff1d(np.arange(len(table)), rows)[0]
            raise DataError(f"X misses a value in row {row}. Drop such rows or fill them in.")
        maps, columns = read_inputs(model, inputs, table, rows, labels, notes)
    elif len(left) == 1:
        given[left[0].name] = X
    elif left or X is not None:
        if (X := as_matrix(X)).shape[1] != len(left) or any(one.shape for one in left):
            wanted = f"Give X for one of them, and the others as {Option('data')}" if left else "Give X as None"
            raise DataError(f"X has {counted(X.shape[1], 'column')}, for {counted(len(left), 'input')}. {wanted}.")
        given |= {one.name: column for one, column in zip(left, X.T, strict=True)}

    whole, fixed, ranges = {}, dict[str, int](), dict[str, tuple[float, float]]()
    for one in (one for one in model.inputs if one.name in given):
        whole[one.name] = array = as_matrix(given[one.name], one)
        names = list(map(str, getattr(given[one.name], "columns", entry_names(one.name, array.shape[1]))))
        maps[one.name] = FeatureMap.plain(names)
        if np.ndim(given[one.name]) > 2:
            fixed |= {
                size: n
                for size, n in zip(given_shape(one), np.shape(given[one.name])[1:], strict=True)
                if not size.isdigit()
            }
        if one != signature_of(model).input and not np.isfinite(array).all():  # the solver looks through that one
            raise DataError(f"{one.name} misses a value in row {np.argwhere(~np.isfinite(array))[0, 0]}")
        if 0 < array.size <= _RANGED_CELLS:
            ranges |= zip(names, zip(array.min(axis=0).tolist(), array.max(axis=0).tolist(), strict=True), strict=True)

    lengths = {"X" if one in left else one.name: len(whole[one.name]) for one in model.inputs if one.name in whole}
    lengths |= {"X": len(next(iter(columns.values())))} if columns else {}
    lengths |= {one.name: len(given[one.name]) for one in model.targets if np.ndim(given[one.name])}
    if weights is not None:
        lengths["weights"] = len(weights := as_matrix(weights).astype(np.float64).ravel())
    (name, rows_given), *others = lengths.items() or [("X", 0)]
    if other := next((f"{key} has {count:,}" for key, count in others if count != rows_given), None):
        raise DataError(f"{name} has {rows_given:,} rows, but {other}")
    examples = Examples(rows_given, columns, whole, {}, weights)
    if weights is not None and len(kept := weighted_rows(weights, "row {}".format)) < rows_given:
        examples = examples.take(kept)
        given |= {one.name: _taken(given[one.name], kept) for one in model.targets}
    labelled = next((one for one in model.targets if takes_labels(one, 1)), signature_of(model).target)
    truths = {
        one.name: encode_array(one, given[one.name], positive if one == labelled else None, first=not i)
        for i, one in enumerate(model.targets)
    }
    maps = {one.name: maps[one.name] for one in model.inputs}
    return finish(Binding(model, maps, {}, fixed, ranges), replace(examples, truths=truths), notes)


def _split_targets(targets: Sequence[Quantity], y: Any) -> dict[str, Any]:
    """Several targets are the columns of y: by name if they can be, or else in the model's order."""
    if len(targets) == 1 and y is not None:
        return {targets[0].name: y}
    named = dict(y.items()) if has_names(y) else {} if y is None else dict(enumerate(np.atleast_2d(np.transpose(y))))
    if len(named) != len(targets):
        wanted = listing(one.name for one in targets) or "none"
        raise DataError(f"y must have a column for each target that {Option('data')} does not give: {wanted}")
    by_name = {name_key(str(name)): values for name, values in named.items()}
    if by_name.keys() == {name_key(one.name) for one in targets}:
        return {one.name: by_name[name_key(one.name)] for one in targets}
    return {one.name: values for one, values in zip(targets, named.values(), strict=True)}


def _taken(values: Any, rows: Indices) -> Any:
    return values.take(rows, axis=0) if hasattr(values, "take") else np.asarray(values)[rows]


def has_names(X: Any) -> bool:
    """Whether X is a data frame or a mapping of columns."""
    return isinstance(X, Mapping) or hasattr(X, "columns")


def _all_floats(X: Any) -> bool:
    return {isinstance(dtype, np.dtype) and dtype.kind for dtype in getattr(X, "dtypes", ())} == {"f"}


def as_columns(X: Any, name: str) -> dict[str, Any]:
    """The columns of an array that may hold labels, under the names that training gives them."""
    columns = np.asanyarray(X).reshape(len(X), -1).T
    return dict(zip(entry_names(name, len(columns)), columns, strict=True))


def as_matrix(X: Any, quantity: Quantity | None = None) -> NDArray[Any]:
    """X as (N, D), without a copy if it holds numbers. A vector is one column, and an image is one row."""
    name = quantity.name if quantity and quantity.name != "x" else "X"
    if hasattr(X, "toarray"):
        raise DataError(f"{name} is a sparse matrix; pass {name}.toarray()")
    try:
        matrix = np.asarray(X)
        if matrix.dtype.kind not in "biuf":
            matrix = matrix.astype(np.float64, casting="same_kind" if matrix.dtype.kind == "c" else "unsafe")
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be real numbers, in rows of one length: {error}") from error
    if matrix.ndim not in (1, 2, 1 + len(given_shape(quantity)) if quantity else 1):
        raise DataError(f"{name} must have one row for each example, but its shape is {matrix.shape}")
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise DataError(f"{name} misses a value in row {np.argwhere(X.mask)[0, 0]}. Drop such rows or fill them in.")
    return matrix.reshape(len(matrix), math.prod(matrix.shape[1:]))
