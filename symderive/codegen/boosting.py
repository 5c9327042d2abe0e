"""Custom objectives for XGBoost and LightGBM, in which the trees' output takes the place of the score."""

from __future__ import annotations

from symderive.calculus.kinks import kinks
from symderive.codegen import source
from symderive.codegen.kernel import Kernel
from symderive.errors import ModelError
from symderive.language.model import Quantity

HESSIAN_RULE = (
    "Trees need a positive Hessian. The rule: the true second derivative where that is positive (its diagonal, for "
    "several scores); elsewhere the size of the gradient, so that the Newton step has length 1; and never below "
    "1e-16. Pass positive=False to gradient_and_hessian for the true one."
)

GRADIENT_AND_HESSIAN = '''\
def gradient_and_hessian(
    labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None, *, positive: bool = True
) -> tuple[Array, Array]:
    """Each row's term of the summed loss's gradient and Hessian, times the row's weight."""
    z, y = np.asarray(scores, dtype=float), np.asarray(labels, dtype=float)
{labels}
    gradient, hessian = derivatives({arguments})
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
        raise ValueError("this loss needs one score for each class; set num_class")
    y = np.eye(z.shape[1])[y.astype(int).ravel()] if y.size == len(z) else y.reshape(z.shape)"""


def for_xgboost(kernel: Kernel) -> str:
    target = _target(kernel, "XGBoost")
    classes = ', "num_class": classes' * _has_classes(target)
    usage = f"""\
    params = {{"base_score": 0.0, "disable_default_eval_metric": True{classes}}}
    booster = xgboost.train(params, xgboost.DMatrix(X, y), obj=objective)
    yhat = link(booster.predict(xgboost.DMatrix(X), output_margin=True))

    estimator = xgboost.{_estimator("XGB", target, "base_score=0.0")}.fit(X, y)
    yhat = link(estimator.predict(X, output_margin=True))"""
    return _module(kernel, target, "XGBoost", usage, "base_margin")


def for_lightgbm(kernel: Kernel) -> str:
    target = _target(kernel, "LightGBM")
    if target.shape and not _has_classes(target):
        raise ModelError(f"cannot be a LightGBM objective: LightGBM has one label a row, but {target.name} is a vector")
    classes = ', "num_class": classes' * _has_classes(target)
    usage = f"""\
    booster = lightgbm.train({{"objective": objective{classes}}}, lightgbm.Dataset(X, y))
    yhat = link(booster.predict(X, raw_score=True))

    estimator = lightgbm.{_estimator("LGBM", target)}.fit(X, y)
    yhat = link(estimator.predict(X, raw_score=True))"""
    return _module(kernel, target, "LightGBM", usage, "init_score")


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
        used = (*kernel.slope_and_curvature.arguments, *kernel.link.arguments)
        others = sorted({argument.name for argument in used} - {score.name, model.targets[0].name})
        if not others:
            return model.targets[0]
        reason = f"beyond the score and the target, the loss needs {', '.join(others)}, which trees cannot supply"
    raise ModelError(f"cannot be an objective for {library}: {reason}")


def _module(kernel: Kernel, target: Quantity, library: str, usage: str, start: str) -> str:
    assert target.domain is not None
    derivatives, score = kernel.slope_and_curvature, kernel.score.name
    labels = CLASSES if _has_classes(target) else f"    y = y.reshape(z.shape)\n{LABELS[target.domain.name]}"
    about = source.paragraphs(
        f"A custom objective for {library}, derived by symderive. The trees supply the score {score}.",
        usage,
        f"The scores start at 0; give {start} to start elsewhere. Predictions are raw scores until they pass "
        "through link.",
        HESSIAN_RULE,
        " ".join(kinks(kernel.model)),
    )
    functions = [
        source.function(
            "derivatives",
            derivatives,
            "tuple[Array, Array]",
            "The loss's first and second derivative at each score.",
        ),
        source.function("link", kernel.link, "Array", "The prediction for raw scores."),
        GRADIENT_AND_HESSIAN.format(labels=labels.rstrip(), arguments=", ".join("zy"[: len(derivatives.arguments)])),
    ]
    return source.module(kernel.model, about, [derivatives, kernel.link], functions)
