"""Writing a kernel out as a module that needs only NumPy."""

from __future__ import annotations

from collections.abc import Callable

from symderive.algebra.quantities import Quantity
from symderive.calculus.kinks import kinks
from symderive.codegen import boosting, source
from symderive.codegen.kernel import Kernel, compile
from symderive.errors import SymderiveError
from symderive.syntax.loading import ModelLike


def export(model: ModelLike, to: str = "numpy") -> str:
    """The source of a module with the model's `loss_and_grad`, or with an objective for XGBoost or LightGBM."""
    if to not in WRITERS:
        raise SymderiveError(f"cannot export to {to!r}; the choices are {', '.join(WRITERS)}")
    return WRITERS[to](compile(model))


def _numpy(kernel: Kernel) -> str:
    model = kernel.model
    shapes = "\n".join(f"    {q.name}: {_shape(q)}" for q in (*model.params, *model.inputs, *model.targets))
    docstring = source.paragraphs("The mean loss over the examples, and its gradient by parameter.", shapes)
    programs = [kernel.block]
    functions = [source.function("loss_and_grad", kernel.block, "tuple[float, dict[str, Array]]", docstring)]
    if model.prediction:
        programs.append(kernel.prediction)
        functions.append(source.function("predict", kernel.prediction, "Array", "yhat for each example."))
    about = source.paragraphs(
        "A loss and its gradients, derived by symderive.",
        "Inside a function the example axis comes last. Nothing is clipped: where a formula would overflow, an "
        "equal one stands in its place."
        + " Which one can depend on a constant, so export again to change its value."
        * bool(model.having("const")),
        " ".join(kinks(model)),
    )
    return source.module(model, about, programs, functions)


def _shape(quantity: Quantity) -> str:
    sizes = quantity.shape if quantity.role == "param" else ("examples", *quantity.shape)
    text = f"({', '.join(sizes)})" if sizes else "a scalar"
    if quantity.domain and quantity.domain.name != "Real":
        text += f", {quantity.domain.description}" + "; or integer labels" * quantity.one_hot
    return text


WRITERS: dict[str, Callable[[Kernel], str]] = {
    "numpy": _numpy,
    "xgboost": boosting.for_xgboost,
    "lightgbm": boosting.for_lightgbm,
}
