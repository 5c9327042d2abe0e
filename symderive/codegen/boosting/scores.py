"""The score that trees supply, and the models for which they cannot."""

from __future__ import annotations

from sympy import S

from symderive.algebra.graph import downstream, upstream
from symderive.algebra.quantities import Quantity
from symderive.algebra.trees import mentions, substitute
from symderive.codegen.boosting.heads import joined
from symderive.codegen.kernel import Kernel
from symderive.errors import ModelError

_ABOUT_OFFSETS = "Leave an offset out of the model, and add it to XGBoost's base_margin or LightGBM's init_score"


def for_trees(kernel: Kernel, library: str) -> Kernel:
    """A kernel whose loss depends on one score and one target alone."""
    if not kernel.model.is_layer and kernel.structure.score is None and (model := joined(kernel.model)):
        kernel = Kernel(model)
    if reason := "it is a layer, and has no loss" if kernel.model.is_layer else _obstacle(kernel):
        raise ModelError(f"cannot be an objective for {library}: {reason}")
    return kernel


def _obstacle(kernel: Kernel) -> str | None:
    model, score = kernel.model, kernel.structure.score
    if len(model.targets) != 1:
        return f"boosting needs exactly one target, and the model declares {len(model.targets)}"
    (target,) = model.targets
    if score is None:
        return "the model has no score (one scalar or vector, affine in the last layer) for the trees to supply"
    if target.shape and score.shape != target.shape:
        return f"the score {score.name} and the target {target.name} differ in shape"
    if score.shape != target.shape and score.shape[0] not in model.sizes:
        return f"the length of the score {score.name} is not known. Give {score.shape[0]} a value"
    if target in upstream(kernel.structure.graph, score):
        return (
            f"the score {score.name} is computed from the target. Give the part before {target.name} a line of its own"
        )
    if offsets := _offsets(kernel, score):
        return f"the trees would replace all of {score.name}, and lose its offset in {offsets}. {_ABOUT_OFFSETS}"
    used = {argument.name for argument in (*kernel.slope_and_curvature.arguments, *kernel.losses.arguments)}
    if others := used - {score.name, target.name}:
        advice = f". {_ABOUT_OFFSETS}" * any(q.name in others and not q.shape for q in model.inputs)
        return f"beyond the score and the target, the loss needs {_listed(others)}, which trees cannot supply{advice}"
    if others := {argument.name for argument in kernel.link.arguments} - {score.name}:
        return f"beyond the score, the prediction needs {_listed(others)}, which trees cannot supply"
    return None


def _offsets(kernel: Kernel, score: Quantity) -> str:
    """The inputs that move the score when the parameters of its layer are zero."""
    model, graph = kernel.model, kernel.structure.graph
    learnt = downstream(graph, model.params)
    expr = graph[score]
    for quantity in reversed(list(graph)):
        expr = substitute(expr, dict.fromkeys(model.params, S.Zero))
        if quantity in learnt:
            expr = substitute(expr, {quantity: graph[quantity]})
    left = upstream(graph, *mentions(substitute(expr, dict.fromkeys(model.params, S.Zero))))
    return _listed({quantity.name for quantity in model.inputs if quantity in left})


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
