"""The saved fit: versioned JSON with the model's text, the feature map and the classes, and no code.

Every release reads every earlier version. A change that an older reader would misread needs a new version.
"""

import json
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from symderive.errors import DataError, SymderiveError
from symderive.syntax.loading import parse
from symderive.training.basis import Basis
from symderive.training.features import HIGHEST_DEGREE, MOST_FEATURES, Category, FeatureMap
from symderive.training.fit import Fit
from symderive.training.signature import Signature, signature_of
from symderive.training.tables.table import Floats
from symderive.training.targets import Target

FORMAT = "symderive-fit"
VERSION = 1

# A type stands for its values, a tuple for a choice of types, a list for any number of its one entry.
_SCHEMA = {
    "format": str,
    "version": int,
    "model": str,
    "features": {
        "degree": int,
        "numbers": [{"name": str, "centre": float, "scale": float}],
        "categories": [{"name": str, "levels": [str], "has_baseline": bool}],
    },
    "target": {"columns": [str], "classes": [(str, bool, float)], "spellings": [str]},
    "basis_params": dict,
    "params": dict,
    "training": {"objective": float, "converged": bool, "l2": float, "optimizer": str, "rows": int, "notes": [str]},
}
_KINDS = {str: "text", int: "a whole number", float: "a finite number", bool: "true or false", dict: "an object"}


def jsonable(values: Any) -> Any:
    """A number or an array as nested lists, with null where JSON has no number."""
    array = np.asarray(values, np.float64)
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def dumps(fit: Fit) -> str:
    """The text of a saved fit."""
    features, basis = fit.feature_map, fit.feature_map.basis
    numbers = zip(features.numbers, basis.centres, basis.scales, strict=True)
    saved = {
        "format": FORMAT,
        "version": VERSION,
        "model": fit.model.source,
        "features": {
            "degree": int(basis.degree),
            "numbers": [{"name": name, "centre": centre, "scale": scale} for name, centre, scale in numbers],
            "categories": [
                {"name": one.name, "levels": one.levels, "has_baseline": one.has_baseline}
                for one in features.categories
            ],
        },
        "target": {"columns": fit.target.columns, "classes": fit.target.classes, "spellings": fit.target.spellings},
        "basis_params": {name: jsonable(value) for name, value in fit.basis_params.items()},
        "params": {name: jsonable(value) for name, value in fit.params.items()},
        "training": {
            "objective": float(fit.objective),
            "converged": bool(fit.converged),
            "l2": float(fit.l2),
            "optimizer": fit.optimizer,
            "rows": fit.rows,
            "notes": fit.notes,
        },
    }
    return json.dumps(saved, indent=1, allow_nan=False) + "\n"


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read what `Fit.save` or `symderive train -o` wrote. Nothing in the file is executed."""
    try:
        return loads(Path(path).read_bytes(), os.fspath(path))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error


def loads(text: str | bytes, origin: str = "the text") -> Fit:
    """The fit that `dumps` wrote."""
    try:
        saved = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{origin} is not a saved fit, for it is not valid JSON: {error}") from error
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise DataError(f"{origin} is not a saved fit. Make one with: symderive train MODEL DATA -o FIT.json")
    if isinstance(version := saved.get("version"), int) and version > VERSION:
        raise DataError(f"{origin} has format version {version}, which needs a newer symderive")
    try:
        _check(saved, _SCHEMA, "the file")
        _require(version == VERSION, f"there is no version {version}")
        return _fit(saved)
    except SymderiveError as error:
        raise DataError(f"{origin} is damaged: {error}") from error


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise DataError(problem)


def _check(value: Any, schema: Any, where: str) -> None:
    if isinstance(schema, dict):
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


def _fit(saved: dict[str, Any]) -> Fit:
    signature = signature_of(parse(saved["model"], origin="its model"))
    feature_map, target = _feature_map(saved["features"]), _target(signature, saved["target"])
    sizes = signature.sizes(len(feature_map), target.length)
    shapes = {param.name: tuple(sizes[size] for size in param.shape) for param in signature.model.params}
    basis_params = _arrays(saved["basis_params"], shapes)
    _require(all(np.isfinite(value).all() for value in basis_params.values()), "a parameter is missing a value")
    training = saved["training"] | {"notes": tuple(saved["training"]["notes"])}
    return Fit(signature.model, feature_map, target, _arrays(saved["params"], shapes), basis_params, **training)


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


def _target(signature: Signature, saved: dict[str, Any]) -> Target:
    target = Target(tuple(saved["columns"]), tuple(saved["classes"]), tuple(saved["spellings"]))
    columns, classes = len(target.columns), len(target.classes)
    _require(_distinct(target.columns), "the target needs columns that differ")
    _require(signature.target.shape or columns == 1, "the model's target is one column")
    if signature.takes_labels(columns):
        fitting = classes >= 2 if signature.target.shape else classes == 2
    else:
        fitting = classes == (columns if signature.domain.sums_to_one else 0)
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
