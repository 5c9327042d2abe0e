"""Several models side by side, and the network that their last layer belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symderive.story import backward, statement
from symderive.story.notation import Course
from symderive.story.records import Display, Document, Paragraph, Prose, Section, Step, Table, prose
from symderive.story.telling import checked_gradients, preface
from symderive.story.work import Work
from symderive.syntax.model import Model
from symderive.syntax.tree import Name


def overview(models: Sequence[Model], network: Model, course: Course) -> Document:
    works = [_derived(Work(model, course)) for model in models]
    deep = Work(network, course)
    deep.dense_layers = []  # its gradients keep the notation of the table
    _derived(deep)
    header = tuple((title,) for title in ("Model", "Score", "Activation", "Loss", "Error"))
    model = works[0].model
    parts = (*model.inputs, *model.params, works[0].score, model.prediction, works[0].target, model.loss)
    pattern = prose(
        "From its input {}, each model computes a score with weights {} and a bias {}. It passes that score {} "
        "through an activation to get a prediction {}, and compares that with the target {} in a loss {}. The "
        "activations and losses differ, but the error, which is the gradient at the score, is the same.",
        *(Name(part) for part in parts if part),
    )
    errors = (replace(_error(work), reason=(work.model.title.lower(),)) for work in works)
    bridge = (
        "A neural network puts hidden layers before the score. Its last layer is the model above, applied to the "
        "hidden activations, so it has the same error."
    )
    first = Section("One pattern", (Paragraph(pattern), Table((header, *map(_row, works))), Display(tuple(errors))))
    closing = backward.summary(deep).blocks
    back = Paragraph(("Backpropagation carries that error to the earlier layers.",))
    second = Section("The bridge to a network", (Paragraph((bridge,)), closing[1], back, closing[3]))
    symbols = {name: symbol for work in (*works, deep) for name, symbol in work.notation.symbols.items()}
    notation = replace(deep.notation, symbols=symbols)
    return Document("Single-layer models at a glance", (first, second), {}, notation, preface((first, second)))


def _derived(work: Work) -> Work:
    """The work, once its whole page has passed its checks."""
    checked_gradients(work)
    statement.statement(work)
    list(backward.backward(work))
    return work


def _error(work: Work) -> Step:
    assert work.score is not None
    step = next(step for step in work.results if step.left == Name(work.score.adjoint))
    return replace(step, continues=False, joins=False, number=None, boxed=False)


def _row(work: Work) -> tuple[Prose, ...]:
    lines = dict(zip(work.forward, work.definitions, strict=True))
    cells = (lines[quantity].right for quantity in (work.score, work.model.prediction, work.model.loss) if quantity)
    return (work.model.title.split()[0],), *((cell,) for cell in cells), (_error(work).right,)
