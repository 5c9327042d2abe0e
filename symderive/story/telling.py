"""Which sections a model gets, and in what order. They attach by structure, never by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from symderive.algebra.graph import unfolded
from symderive.algebra.quantities import Quantity, derivative_of
from symderive.calculus.judge import Judge
from symderive.calculus.verdicts import Counterexample, Undecided
from symderive.errors import DerivationError, ModelError
from symderive.story import backward, cost, curvature, entries, features, sigmoid, softmax, statement
from symderive.story.batch import Batch
from symderive.story.notation import Course
from symderive.story.page import Page
from symderive.story.records import Document, Section
from symderive.story.two_classes import two_classes
from symderive.story.work import Work
from symderive.syntax.claims import read_claim
from symderive.syntax.functions import as_layer
from symderive.syntax.letters import Letters
from symderive.syntax.lowering import lower
from symderive.syntax.model import Model
from symderive.syntax.source import suggestion
from symderive.syntax.views import best_line


@dataclass(frozen=True)
class Request:
    """What a page is to have beyond the gradients. See `symderive.derive`."""

    hessian: bool = False
    degree: int | None = None
    expand: Mapping[str, int | str] | None = None
    of: str | None = None
    by: Sequence[str] = ()
    solve: bool = False
    at: Mapping[str, Any] | None = None
    lr: float | None = None
    graph: bool = False
    course: Course = field(default_factory=Course)


def tell(model: Model, request: Request | None = None) -> Document:
    request = request or Request()
    sizes = None if request.expand is None else entries.checked_sizes(model, request.expand)
    wanted = _wanted(model, request)
    sources = None
    if wanted and wanted.derivative:
        of, by = wanted.derivative
        sources = by[:1] if of is None else ()
    work = Work(model, request.course, sources)
    if sizes is not None:
        entries.refuse_if_too_long(work, sizes)
    sections = tuple(_sections(work, request, wanted, sizes))
    gradients, doubt = checked_gradients(work)
    return Document(model.title, sections, gradients, work.notation, preface(sections, doubt))


def _wanted(model: Model, request: Request) -> Quantity | None:
    if request.of is None and not request.by:
        return None
    if not 0 < len(request.by) < 3:
        raise ModelError("a derivative is by one name, or by two for a second derivative")
    known = {name: quantity for name, quantity in model.quantities.items() if not quantity.is_token}
    for name in (name for name in (request.of, *request.by) if name is not None and name not in known):
        raise ModelError(
            f"the model has no real quantity '{name}'{suggestion(name, known) or '; it has ' + ', '.join(known)}"
        )
    if model.output.name in request.by:
        raise ModelError(f"nothing follows from '{model.output.name}', so there is no derivative by it")
    return derivative_of(known.get(request.of or ""), *(known[name] for name in request.by))


def _sections(
    work: Work, request: Request, wanted: Quantity | None, sizes: Mapping[str, int] | None
) -> Iterator[Section]:
    yield statement.statement(work)
    if request.graph:
        from symderive.story.graph import computation_graph

        yield computation_graph(work)
    use, batch = None, Batch(work)
    if wanted is None:
        yield from sigmoid.sections(work)
        if use := softmax.find(work):
            yield from softmax.properties(use)
        yield from _functions(work)
    yield from backward.backward(work)
    if wanted and not wanted.wrt:
        yield curvature.derivative_section(work, wanted)
    if request.degree is not None:
        yield features.feature_map(work, request.degree)
    if request.hessian:
        yield curvature.curvature(work)
    if wanted is None:
        yield from cost.sections(batch)
    if request.solve:
        from symderive.story.solving import solution

        yield solution(batch)
    if use:
        yield from two_classes(use)
    if sizes is not None:
        yield from entries.written_out(work, sizes)
    if request.at is not None:
        from symderive.story.example import worked_example

        yield worked_example(work, request.at, request.lr)
    if wanted is None and len(work.results) > 1:
        yield backward.summary(work)


def _functions(work: Work) -> Iterator[Section]:
    """Each of the model's own functions, derived once, as a layer."""
    for use in work.model.calls:
        if use.function not in work.functions and (layer := as_layer(work.model, use)) and layer.sources:
            own = Work(layer, outer=work)
            own.notation = replace(work.notation, symbols={**own.notation.symbols, **work.notation.symbols})
            page = Page(own, f"The function {use.function}")
            statement.introduce_function(page, use)
            backward.tell_all(page, [adjoint.wrt for adjoint in own.steps if adjoint.wrt])
            checked_gradients(own)
            work.notation, work.functions[use.function] = own.notation, [own.known[adjoint] for adjoint in own.steps]
            yield page.section()


def checked_gradients(work: Work) -> tuple[dict[str, str], str]:
    """The results in the model language, and the reason if they could not be compared with differences.

    They are read back as claims, and compared with differences of the model as it is written. That uses no rule of
    the calculus, and no line that a page has recognised or added. The page's own lines are compared too.
    """
    model, program = work.model, work.extended
    added = {quantity for quantity in work.forward if quantity not in model.definitions}
    own = [q for q in program if q.derivative and added.isdisjoint([q.derivative.of, *q.derivative.by])]
    kept, facts = {*model.definitions, *own}, work.simplify.facts
    letters, texts, lines = Letters(model), {}, {}
    for quantity in own:
        expr = unfolded(program[quantity], program, kept) if added else program[quantity]
        if expr is None:
            raise ModelError(f"{quantity.name} is too long to write; give a name to the model's score")
        line = best_line(quantity, expr, letters, facts, by_step=quantity in program.recurrent)
        texts[str(line.left)] = str(line.right)
        lines[quantity] = lower(read_claim(f"{line.left} = {line.right}", model).line.formula)
    verdicts = [Judge(each).lines() for each in (model.program.with_lines(lines), program)]
    for verdict in verdicts:
        if isinstance(verdict, Counterexample):
            name = verdict.about.name if verdict.about else "a gradient"
            raise DerivationError(f"{name} failed its check, so the derivation is not shown")
    return texts, next((verdict.reason for verdict in verdicts if isinstance(verdict, Undecided)), "")


def preface(sections: Sequence[Section], doubt: str = "") -> str:
    checks = {step.check for section in sections for step in section.steps}
    steps = "Every step is proved" + " unless it is marked" * bool(checks & {"numeric", "undecided"})
    if doubt:
        return f"{steps}, but the results were not compared with numerical derivatives. {doubt}"
    return f"{steps}, and every result is checked against numerical derivatives."
