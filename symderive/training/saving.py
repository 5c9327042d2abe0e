"""The saved fit: versioned JSON with the model's text, how columns were read and the parameters, and no code.

Every release reads every earlier version. A change that an older reader would misread needs a new version.
"""

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from symderive.algebra.quantities import Quantity
from symderive.errors import DataError, SymderiveError
from symderive.syntax.loading import parse
from symderive.syntax.model import Model
from symderive.training.basis import Basis
from symderive.training.binding import Binding
from symderive.training.features import HIGHEST_DEGREE, MOST_FEATURES, Category, FeatureMap
from symderive.training.signature import domain_of, given_shape, signature_of, takes_labels
from symderive.training.tables.notation import Notation
from symderive.training.tables.table import Floats, Style
from symderive.training.targets import Target

FORMAT = "symderive-fit"
VERSION = 2

# A type stands for its values, a tuple for a choice of types, a list for any number of its one entry, and the key
# `str` for any names.
_TRAINING_1 = {"objective": float, "converged": bool, "l2": float, "optimizer": str, "rows": int, "notes": [str]}
_TRAINING = _TRAINING_1 | {"doubts": [str]}
_FEATURES = {
    "degree": int,
    "numbers": [{"name": str, "centre": float, "scale": float}],
    "categories": [{"name": str, "levels": [str], "has_baseline": bool}],
}
_TARGET = {"columns": [str], "classes": [(str, bool, float)], "spellings": [str]}
_COMMON = {"format": str, "version": int, "model": str, "basis_params": dict, "params": dict}
_SCHEMAS = {
    1: _COMMON | {"features": _FEATURES, "target": _TARGET, "training": _TRAINING_1},
    2: _COMMON
    | {
        "inputs": {str: _FEATURES},
        "targets": {str: _TARGET},
        "sizes": {str: int},
        "ranges": {str: [float]},
        "table": {"separator": str, "notations": {str: {"decimal": str, "unit": str}}, "unnamed": [[str]]},
        "training": _TRAINING,
    },
}
_KINDS = {str: "text", int: "a whole number", float: "a finite number", bool: "true or false", dict: "an object"}


def jsonable(values: Any) -> Any:
    """A number or an array as nested lists, with null where JSON has no number."""
    array = np.asarray(values, np.float64)
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def dumps(fit: Mapping[str, Any]) -> str:
    """The text for the fields of a `Fit`."""
    binding: Binding = fit["binding"]
    saved = {
        "format": FORMAT,
        "version": VERSION,
        "model": binding.model.source,
        "inputs": {name: _features(features) for name, features in binding.inputs.items()},
        "targets": {name: asdict(target) for name, target in binding.targets.items()},
        "sizes": binding.fixed,
        "ranges": binding.ranges,
        "table": asdict(binding.style),
        **{key: {name: jsonable(value) for name, value in fit[key].items()} for key in ("basis_params", "params")},
        "training": {key: (kind if isinstance(kind, type) else list)(fit[key]) for key, kind in _TRAINING.items()},
    }
    return json.dumps(saved, indent=1, allow_nan=False) + "\n"


def _features(features: FeatureMap) -> dict[str, Any]:
    numbers = zip(features.numbers, features.basis.centres, features.basis.scales, strict=True)
    return {
        "degree": int(features.basis.degree),
        "numbers": [{"name": name, "centre": centre, "scale": scale} for name, centre, scale in numbers],
        "categories": [asdict(category) for category in features.categories],
    }


def loads(text: str | bytes, origin: str) -> dict[str, Any]:
    """The fields that `dumps` wrote."""
    try:
        saved = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{origin} is not a saved fit, for it is not valid JSON: {error}") from error
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise DataError(f"{origin} is not a saved fit. Make one with: symderive train MODEL DATA -o FIT.json")
    if isinstance(version := saved.get("version"), int) and version > VERSION:
        raise DataError(f"{origin} has format version {version}, which needs a newer symderive")
    try:
        _require(type(version) is int and version in _SCHEMAS, f"there is no version {version}")
        _check(saved, _SCHEMAS[saved["version"]], "the file")
        model = signature_of(parse(saved["model"], origin="its model")).model
        return _fit(_from_version_1(saved, model) if version == 1 else saved, model)
    except SymderiveError as error:
        raise DataError(f"{origin} is damaged: {error}") from error


def _from_version_1(saved: dict[str, Any], model: Model) -> dict[str, Any]:
    """Version 1 had one input and one target, kept nothing of how its table was written, and marked no doubts."""
    _require(len(model.inputs) == len(model.targets) == 1, "version 1 has one input and one target")
    doubts = [note for note in saved["training"]["notes"] if "Not converged" in note or "penalty was added" in note]
    return saved | {
        "inputs": {model.inputs[0].name: saved["features"]},
        "targets": {model.targets[0].name: saved["target"]},
        "sizes": {},
        "ranges": {},
        "table": asdict(Style()),
        "training": saved["training"] | {"doubts": doubts},
    }


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise DataError(problem)


def _check(value: Any, schema: Any, where: str) -> None:
    if isinstance(schema, dict) and str in schema:
        _check(value, dict, where)
        _check(list(value), [str], where)
        _check(list(value.values()), [schema[str]], where)
    elif isinstance(schema, dict):
        _require(isinstance(value, dict) and value.keys() == schema.keys(), f"{where} must hold {', '.join(schema)}")
        for key, part in schema.items():
            _check(value[key], part, repr(key))
    elif isinstance(schema, list):
        _require(isinstance(value, list), f"{where} must be a list")
        for entry in value:
            _check(entry, schema[0], f"each of {where}")
    else:
        kinds = schema if isinstance(schema, tuple) else (schema,)
        _require(any(_is(value, kind) for kind in kinds), f"{where} must be {' or '.join(_KINDS[k] for k in kinds)}")


def _is(value: Any, kind: type) -> bool:
    if kind is float:
        return type(value) in (int, float) and abs(value) <= sys.float_info.max
    if isinstance(value, str) and value.encode(errors="replace").decode() != value:
        return False  # JSON can spell half of a surrogate pair, which no output could hold
    return type(value) is kind


def _fit(saved: dict[str, Any], model: Model) -> dict[str, Any]:
    for key, quantities in (("inputs", model.inputs), ("targets", model.targets)):
        _require(saved[key].keys() == {one.name for one in quantities}, f"its {key} must be those of its model")
    table, sizes = saved["table"], saved["sizes"]
    notations = {name: Notation(**notation) for name, notation in table["notations"].items()}
    _require(all(one.decimal in ("", ".", ",") for one in notations.values()), "a decimal mark must be . or ,")
    _require(all(name in model.size_names and size > 0 for name, size in sizes.items()), "a size is not the model's")
    binding = Binding(
        model,
        {one.name: _feature_map(saved["inputs"][one.name]) for one in model.inputs},
        {one.name: _target(one, saved["targets"][one.name], first=not i) for i, one in enumerate(model.targets)},
        sizes,
        {name: tuple(ends) for name, ends in saved["ranges"].items()},
        Style(table["separator"], notations, tuple(map(tuple, table["unnamed"]))),
    )
    ranged = binding.ranges.keys() <= set(binding.numbers) and all(len(ends) == 2 for ends in binding.ranges.values())
    _require(ranged, "each range must be the two ends of a column of numbers")
    shapes = {param.name: tuple(binding.sizes[size] for size in param.shape) for param in model.params}
    basis_params = _arrays(saved["basis_params"], shapes)
    _require(all(np.isfinite(value).all() for value in basis_params.values()), "a parameter is missing a value")
    training = saved["training"] | {key: tuple(saved["training"][key]) for key in ("notes", "doubts")}
    return training | {"binding": binding, "params": _arrays(saved["params"], shapes), "basis_params": basis_params}


def _feature_map(saved: dict[str, Any]) -> FeatureMap:
    names, centres, scales = ([number[key] for number in saved["numbers"]] for key in ("name", "centre", "scale"))
    _require(0 <= saved["degree"] <= HIGHEST_DEGREE, f"the degree must be from 0 to {HIGHEST_DEGREE}")
    _require(all(scale > 0 for scale in scales), "each scale must be above 0")
    categories = tuple(Category(one["name"], tuple(one["levels"]), one["has_baseline"]) for one in saved["categories"])
    _require(all(_distinct(one.levels) for one in categories), "each category needs levels that differ")
    basis = Basis(saved["degree"], tuple(map(float, centres)), tuple(map(float, scales)))
    feature_map = FeatureMap(tuple(names), categories, basis)
    _require(_distinct(feature_map.columns), "the features need names that differ")
    most = max(MOST_FEATURES, 2 * len(feature_map.columns))
    _require(math.comb(len(names) + basis.degree, basis.degree) <= most + 1, "it has too many features")
    return feature_map


def _target(quantity: Quantity, saved: dict[str, Any], *, first: bool) -> Target:
    target = Target(tuple(saved["columns"]), tuple(saved["classes"]), tuple(saved["spellings"]))
    columns, classes = len(target.columns), len(target.classes)
    _require(_distinct(target.columns), "the target needs columns that differ")
    _require(quantity.shape or columns == 1, "the model's target is one column")
    if takes_labels(quantity, columns) and (first or classes):
        fitting = classes >= 2 if quantity.shape else classes == 2
    else:
        fitting = classes == (
            columns if domain_of(quantity).sums_to_one and given_shape(quantity) == quantity.shape else 0
        )
    _require(fitting and len(target.spellings) == classes, "the classes do not suit the model's target")
    _require(not classes or (_distinct(target.classes) and _distinct(target.spellings)), "two classes are alike")
    return target


def _distinct(items: tuple[Any, ...]) -> bool:
    return 0 < len(set(items)) == len(items)


def _arrays(saved: dict[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Floats]:
    _require(saved.keys() == shapes.keys(), f"the parameters must be {', '.join(shapes)}")
    for name, shape in shapes.items():
        _require(_has_shape(saved[name], shape), f"{name} must be numbers of shape {shape}")
    return {name: np.array(saved[name], np.float64).reshape(shape) for name, shape in shapes.items()}


def _has_shape(value: Any, shape: tuple[int, ...]) -> bool:
    if not shape:
        return value is None or _is(value, float)
    return isinstance(value, list) and len(value) == shape[0] and all(_has_shape(part, shape[1:]) for part in value)
