"""Several models side by side, and the network that their last layer belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symderive.story import backward, statement
from symderive.story.page import Work
from symderive.story.records import Check, Document, Prose, Section, Step, prose
from symderive.syntax.model import Model
from symderive.syntax.old import formula as build
from symderive.syntax.old.expressions import old_formula
from symderive.syntax.old.formula import Formula


def overview(models: Sequence[Model], network: Model) -> Document:
    works = [Work(model) for model in models]
    errors = [_results(work)[0] for work in works]
    header = tuple((title,) for title in ("Model", "Score", "Activation", "Loss", "Error"))
    table = (header, *(_row(work, error) for work, error in zip(works, errors, strict=True)))
    text = prose(
        "Each model computes a score, passes it through an activation and compares the result with the target. "
        "The activations and losses differ, but the error at the score, or logit, is the same."
    )
    steps = tuple(replace(error, reason=(f"{work.model.title}:",)) for work, error in zip(works, errors, strict=True))
    deep = Work(network)
    text_of_bridge = prose(
        "A neural network puts hidden layers before the score. Its last layer is the model above, applied to the "
        "hidden activations, so it has the same error. Backpropagation carries that error to the earlier layers."
    )
    error, *gradients = _results(deep)
    bridge = (
        *statement.statement(deep).steps,
        replace(error, reason=prose("The error at the last layer's score.")),
        *(replace(step, reason=prose("The gradients of the parameters.")) for step in gradients),
    )
    sections = (Section("One pattern", text, steps, table), Section("The bridge to a network", text_of_bridge, bridge))
    return Document("Single-layer models at a glance", sections, {}, deep.notation)


def _results(work: Work) -> list[Step]:
    """The boxed results of the whole checked sweep, each with its last side alone."""
    steps = [step for section in backward.backward(work) for step in section.steps]
    check: Check = "numeric" if any(step.check == "numeric" for step in steps) else "proved"
    ends = [(step.formula.args[0], step.formula.args[-1]) for step in steps if step.result]
    return [Step(Formula("relation", sides, value=("=",)), (), check) for sides in ends]


def _row(work: Work, error: Step) -> tuple[Prose, ...]:
    model, score = work.model, work.structure.required_score("an overview")
    page = work.page("", ())
    loss = model.definitions[model.loss]
    activation = old_formula(model, model.prediction) if model.prediction else build.name(score)
    written = page.show(loss.expr).formula if score.shape else old_formula(model, model.loss)
    return (
        (model.title.split()[0],),
        (old_formula(model, score),),
        (activation,),
        (written,),
        (error.formula.args[-1],),
    )
