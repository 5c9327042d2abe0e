"""Custom objectives for XGBoost and LightGBM, in which the trees' output takes the place of the score."""

from __future__ import annotations

from symderive.algebra.quantities import Quantity
from symderive.calculus.kinks import kinks
from symderive.codegen import source
from symderive.codegen.kernel import Kernel
from symderive.errors import ModelError

HESSIAN_RULE = (
    "Trees need a positive Hessian. The rule: the true second derivative where that is positive (its diagonal, for "
    "several scores); elsewhere the size of the gradient, so that the Newton step has length 1; and never below "
    "1e-16. Pass positive=False to gradient_and_hessian for the true one."
)

GRADIENT_AND_HESSIAN = '''\
def encoded(labels: ArrayLike, z: Array) -> Array:
    """The library's labels as the model's target."""
    y = np.asarray(labels, dtype=float)
{labels}
    return y


def gradient_and_hessian(
    labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None, *, positive: bool = True
) -> tuple[Array, Array]:
    """Each row's term of the summed loss's gradient and Hessian, times the row's weight."""
    z = np.asarray(scores, dtype=float)
    gradient, hessian = derivatives(z{target})
    if positive:
        hessian = np.maximum(np.where(hessian > 0, hessian, np.abs(gradient)), 1e-16)
    scale = np.asarray(weights) if weights is not None and np.size(weights) else 1.0
    return (gradient.T * scale).T, (hessian.T * scale).T


def objective(scores: ArrayLike, data: Any) -> tuple[Array, Array]:
    """For the native API, which passes the raw scores and its own data set."""
    return gradient_and_hessian(data.get_label(), scores, data.get_weight())


def sklearn_objective(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
) -> tuple[Array, Array]:
    """For the scikit-learn API, which passes weights only to an objective with this third parameter."""
    return gradient_and_hessian(y_true, y_pred, sample_weight)'''

STARTING_SCORE = '''\
def starting_score(labels: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The one score for all rows that has the least loss, from a search on finer and finer grids."""
    y = encoded(labels, np.ravel(labels))
    grid = np.unique([*np.linspace(-20, 20, 21), *np.quantile(y, np.linspace(0, 1, 21))])
    for _ in range(6):
        with np.errstate(all="ignore"):
            costs = [np.average(losses(np.full(len(y), z){target}), weights=weights) for z in grid]
        best = int(np.nanargmin(costs))
        start, grid = grid[best], np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 11)
    return float(start)'''

REFUSE = '    if {}:\n        raise ValueError("every label must be {}")'
LABELS = {
    "Real": "",
    "Binary": REFUSE.format("not np.isin(y, (0, 1)).all()", "0 or 1"),
    "Sign": REFUSE.format("not np.isin(y, (-1, 0, 1)).all()", "-1 or +1, or 0 or 1")
    + "\n    y = np.where(y > 0, 1.0, -1.0)  # classifiers pass 0 for the negative class",
    "Count": REFUSE.format("(y < 0).any()", "zero or more"),
    "Positive": REFUSE.format("(y <= 0).any()", "greater than zero"),
}
CLASSES = """\
    if z.ndim != 2:
        raise ValueError("this loss needs one score for each class, for two classes too; set num_class")
    y = np.eye(z.shape[1])[y.astype(int).ravel()] if y.size == len(z) else y.reshape(z.shape)"""
START_IN_LIGHTGBM = ("    start = starting_score(y)\n", ", init_score=np.full(len(y), start)", "start + ")


def for_xgboost(kernel: Kernel) -> str:
    target = _target(kernel, "XGBoost")
    classes = ', "num_class": classes' * _has_classes(target)
    usage = f"""\
    start = {"0.0" if target.shape else "starting_score(y)"}
    params = {{"base_score": start, "disable_default_eval_metric": True{classes}}}
    booster = xgboost.train(params, xgboost.DMatrix(X, y), obj=objective)
    yhat = link(booster.predict(xgboost.DMatrix(X), output_margin=True))

    estimator = xgboost.{_estimator("XGB", target, "base_score=start")}.fit(X, y)
    yhat = link(estimator.predict(X, output_margin=True))"""
    caution = "With two classes, XGBClassifier has one score and reads base_score as a probability: 0.5 starts at 0."
    return _module(kernel, target, "XGBoost", usage, caution * bool(target.domain and target.domain.values))


def for_lightgbm(kernel: Kernel) -> str:
    target = _target(kernel, "LightGBM")
    if target.shape and not _has_classes(target):
        raise ModelError(f"cannot be a LightGBM objective: LightGBM has one label a row, but {target.name} is a vector")
    classes = ', "num_class": classes' * _has_classes(target)
    first, initial, added = ("", "", "") if target.shape else START_IN_LIGHTGBM
    usage = f"""\
{first}    data = lightgbm.Dataset(X, y{initial})
    booster = lightgbm.train({{"objective": objective{classes}}}, data)
    yhat = link({added}booster.predict(X, raw_score=True))

    estimator = lightgbm.{_estimator("LGBM", target)}.fit(X, y{initial})
    yhat = link({added}estimator.predict(X, raw_score=True))"""
    return _module(kernel, target, "LightGBM", usage)


def _has_classes(target: Quantity) -> bool:
    return target.domain is not None and target.domain.sums_to_one


def _estimator(prefix: str, target: Quantity, *options: str) -> str:
    kind = "Classifier" if _has_classes(target) else "Regressor"
    return f"{prefix}{kind}({', '.join(['objective=sklearn_objective', *options])})"


def _target(kernel: Kernel, library: str) -> Quantity:
    """The one target, once it is clear that the loss depends on it and on the score alone."""
    model, score = kernel.model, kernel.structure.score
    if len(model.targets) != 1:
        reason = f"boosting needs exactly one target, and the model declares {len(model.targets)}"
    elif score is None:
        reason = "the model has no score (one scalar or vector, affine in the last layer) for the trees to supply"
    elif score.shape != model.targets[0].shape:
        reason = f"the score {score.name} and the target {model.targets[0].name} differ in shape"
    else:
        used = (*kernel.slope_and_curvature.arguments, *kernel.link.arguments, *kernel.losses.arguments)
        others = sorted({argument.name for argument in used} - {score.name, model.targets[0].name})
        if not others:
            return model.targets[0]
        reason = f"beyond the score and the target, the loss needs {', '.join(others)}, which trees cannot supply"
    raise ModelError(f"cannot be an objective for {library}: {reason}")


def _module(kernel: Kernel, target: Quantity, library: str, usage: str, caution: str = "") -> str:
    assert target.domain is not None
    labels = CLASSES if _has_classes(target) else f"    y = y.reshape(z.shape)\n{LABELS[target.domain.name]}".rstrip()
    derivatives, losses = kernel.slope_and_curvature, kernel.losses
    programs = [derivatives, kernel.link]
    functions = [
        source.function("derivatives", derivatives, "tuple[Array, Array]", "The loss's first and second derivative."),
        source.function("link", kernel.link, "Array", "The prediction for raw scores."),
        GRADIENT_AND_HESSIAN.format(labels=labels, target=", encoded(labels, z)" * (len(derivatives.arguments) > 1)),
    ]
    if not target.shape:
        programs.append(losses)
        functions.append(source.function("losses", losses, "Array", "Each row's loss."))
        functions.append(STARTING_SCORE.format(target=", y" * (len(losses.arguments) > 1)))
    about = source.paragraphs(
        f"A custom objective for {library}, derived by symderive. The trees supply the score {kernel.score.name}.",
        usage,
        f"{library} finds no starting score for a custom objective, and from a poor one the trees may learn nothing. "
        f"Predictions are raw scores until they pass through link. {caution}",
        HESSIAN_RULE,
        " ".join(kinks(kernel.model)),
    )
    return source.module(kernel.model, about, programs, functions)
