"""Which sections a model gets, and in what order. They attach by structure, never by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from symderive.story import backward, cost, curvature, entries, features, sigmoid, softmax, statement
from symderive.story.page import Work
from symderive.story.records import Document, Section
from symderive.story.two_classes import two_classes
from symderive.syntax.model import Model


def tell(model: Model, hessian: bool, degree: int | None, expand: Mapping[str, int | str] | None) -> Document:
    sizes = None if expand is None else entries.checked_sizes(model, expand)
    work = Work(model)
    if sizes is not None:
        entries.refuse_if_too_long(work, sizes)
    sections = tuple(_sections(work, hessian, degree, sizes))
    return Document(model.title, sections, backward.gradient_formulas(work), work.notation)


def _sections(work: Work, hessian: bool, degree: int | None, sizes: Mapping[str, int] | None) -> Iterator[Section]:
    yield statement.statement(work)
    yield from sigmoid.sections(work)
    use = softmax.find(work)
    if use:
        yield from softmax.properties(use)
    yield from backward.backward(work)
    if degree is not None:
        yield features.feature_map(work, degree)
    if hessian:
        yield curvature.curvature(work)
    yield from cost.sections(work)
    if use and work.model.targets:
        yield two_classes(use)
    if sizes is not None:
        yield from entries.written_out(work, sizes)
