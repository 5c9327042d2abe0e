"""A model with its structure, its gradients and its symbols: all that a section needs."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from typing import Any

from sympy import Expr, S

from symderive.algebra.brackets import Bracket
from symderive.algebra.functions import Sigmoid, Softplus
from symderive.algebra.graph import Graph, downstream, unfolded, upstream
from symderive.algebra.leaves import Entry, Position, free, moved
from symderive.algebra.operators import LogSoftmax, LogSumExp, Softmax
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity, Role, Shape
from symderive.algebra.rules import Step
from symderive.algebra.subscripts import Index, axes
from symderive.algebra.sums import Sum
from symderive.algebra.trees import holds, length, mentions, rewrite, substitute, walk
from symderive.calculus.judge import Judge
from symderive.calculus.kinks import one_sided
from symderive.calculus.layers import layers
from symderive.calculus.polish import polished
from symderive.calculus.recognise import recognise
from symderive.calculus.reverse import vjp
from symderive.calculus.simplify import Simplifier
from symderive.calculus.structure import Structure
from symderive.errors import SymderiveError
from symderive.story import records
from symderive.story.names import Spelled, spelled
from symderive.story.notation import PARTS, Course, Notation
from symderive.syntax.letters import Letters
from symderive.syntax.model import Model

BRIEF = 4  # the longest gradient that is written into the next for the reader's sake, as ŷ − y is
RESTATED = 40  # the longest loss that a section restates
MANY_LINES = 12  # beyond which a page shows less of each line's working
LAST = 5000  # the place of a symbol that is not the model's own
# What a page needs a symbol for, under names that no model can have, and the symbols that it tries.
EXAMPLES = "N′"
COST, RATE = Quantity("cost′", "defined", (), LAST), Quantity("rate′", "const", (), -1, value=1.0)
OWN_NAMES = {"loss": ("L", "ell"), EXAMPLES: ("N", "M", "B"), COST.name: ("J", "C"), RATE.name: ("eta", "alpha")}


class Work:
    """`forward` is the model with the sigmoid and its like recognised, and with a name for its score and activation.

    `program` adds the gradients of the `sources`, as the page states them. The work on one of a model's own
    functions has that on the model as its `outer`.
    """

    def __init__(
        self,
        model: Model,
        course: Course | None = None,
        sources: Sequence[Quantity] | None = None,
        outer: Work | None = None,
    ) -> None:
        self.model, self.course = model, course or Course()
        self.sources = tuple(model.sources if sources is None else sources)
        self.structure = None if model.is_layer else _structure(model)
        self.score = self.structure.score if self.structure else None
        lines = self.structure.graph if self.structure else {q: recognise(expr) for q, expr in model.graph.items()}
        self.roots: dict[Quantity, Quantity] = {}  # each that has been given a name, and the line that held it
        lines = self._with_roots_named(lines) if outer or model.calls else lines
        self.forward = replace(model.program, lines=one_sided(lines))
        self.simplify = Simplifier(self.forward)
        self.linear = bool(self.structure and self.structure.linear)
        self.deep = bool(self.score and self.structure and self.structure.hidden) or bool(self.forward.recurrent)
        self.long = len(lines) > MANY_LINES
        self.numbers: Iterator[int] = outer.numbers if outer else count(1)
        self.known: dict[object, records.Reference] = {}  # what is on the page already, by what it is about
        self.functions: dict[str, list[records.Reference]] = {}  # the results of each that has been derived
        self.definitions: list[records.Step] = []  # as the page has stated them, for its summary
        self.results: list[records.Step] = []
        self.checks: dict[Quantity, records.Check] = {}  # the weakest step of each gradient
        self.unconstrained: dict[Quantity, Quantity] = {}  # the gradient of a symmetric matrix, were it free
        self.true_class = ""  # its letter, once a section has needed one
        self.notation: Notation = self.course.notation
        self._name_things()

    @cached_property
    def swept(self) -> Program:
        return vjp(self.forward, self.sources, [self.score] if self.score else [])

    @cached_property
    def steps(self) -> dict[Quantity, tuple[Step, ...]]:
        """How each gradient was found, by its adjoint."""
        return {q: (*steps, *polished(steps[-1].after, self.simplify)) for q, steps in self.swept.steps.items()}

    @cached_property
    def program(self) -> Program:
        results: dict[Quantity, Expr] = {}
        for adjoint, steps in self.steps.items():
            expr = steps[-1].after
            uses = [part.quantity for part in walk(expr) if isinstance(part, Entry) and part.quantity.derivative]
            earlier = results.get(uses[0]) if len(uses) == 1 and uses[0].wrt not in self.forward.recurrent else None
            if earlier is not None and not any(used.derivative for used in mentions(earlier)):
                brief, repeats = length(earlier) <= BRIEF, isinstance(expr, Entry)
                if (repeats and adjoint.wrt == self.score) or (brief and (repeats or earlier.is_Add)):
                    expr = substitute(expr, {uses[0]: earlier})
                elif brief and isinstance(-expr, Entry):
                    expr = self._through_residual(substitute(expr, {uses[0]: earlier}), uses[0])
            results[adjoint] = expr
        return self.forward.with_lines(results)

    def _with_roots_named(self, lines: Graph) -> dict[Quantity, Expr]:
        """A normalisation that is written in one line reads far better with a name for the root that it divides by."""
        named: dict[Quantity, Expr] = {}
        for holder, expr in lines.items():
            for factor in (f for f in expr.args if expr.is_Mul and f.is_Pow and f.exp == -S.Half and holds(f, Sum)):
                at, suffix = sorted(free(factor)), holder.name.rpartition("_")[2]
                taken = {root.name for root in self.roots}
                wishes = (f"{stem}_{suffix}" if self.model.calls else stem for stem in ("sigma", "s", "rho"))
                if len(suffix) == 1 or not self.model.calls:
                    name = self.model.unused(*(wish for wish in wishes if wish not in taken), f"root{len(taken)}")
                    root = Quantity(name, "defined", tuple(index.size for index in at), holder.order)
                    named[root], self.roots[root] = moved(1 / factor, at, axes(root.shape)), holder
                    expr = expr / factor / Entry(root, at)
            named[holder] = expr
        return named

    def _through_residual(self, expr: Expr, adjoint: Quantity) -> Expr:
        """−Σ⁻¹(x − μ) says more than −∂L/∂r, where r is that difference."""
        line = self.forward[adjoint.wrt] if adjoint.wrt else expr
        return substitute(expr, {adjoint.wrt: line}) if adjoint.wrt and line.is_Add and length(line) <= BRIEF else expr

    @cached_property
    def extended(self) -> Program:
        """The program with every other derivative that the page has stated. Sections add to it."""
        return self.program

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.program)

    @cached_property
    def dense_layers(self) -> list[Quantity]:
        """The outputs of the layers of a plain network, from the first, if it has several."""
        live = upstream(self.forward, self.model.output)
        found = [q for q, expr in self.forward.items() if q in live and len(q.shape) < 2 and _is_dense(expr)]
        plain = self.deep and all(len(q.shape) < 2 for q in self.forward) and not self.model.calls
        return found if plain and len(found) > 1 else []

    @cached_property
    def target(self) -> Quantity | None:
        """What the output is compared with, if that is one thing. A mask is declared like it, but comes earlier."""
        predicted = self.model.prediction or self.score
        early = upstream(self.forward, predicted) if predicted else set(self.model.targets)
        late = [target for target in self.model.targets if target not in early]
        return late[0] if len(late) == 1 else None

    @cached_property
    def activation(self) -> Quantity | None:
        """The line that is the sigmoid or the softmax of the score."""
        squashed = _squashed(self.score) if self.score else None
        return next((quantity for quantity, expr in self.forward.items() if expr == squashed), None)

    @cached_property
    def one_example(self) -> bool:
        """Whether the loss is that of one example. An axis that all the data have, and no parameter, may be many."""
        own = {size for param in self.model.params for size in param.shape}
        data = (*self.model.inputs, *self.model.targets)
        shared = set.intersection(*(set(each.shape[:1]) for each in data)) if data else set()
        return bool(data) and not self.model.is_layer and shared <= own

    def stated(self, quantity: Quantity) -> Expr:
        """A gradient as the page gives it. In a plain network it goes from one layer's error straight to the next."""
        if not self.dense_layers or quantity == self.score:
            return self.program[quantity.adjoint]
        expr = self.steps[quantity.adjoint][-1].after
        between = [q for q in mentions(expr) if q in self.steps and q.wrt not in self.dense_layers]
        if quantity in self.dense_layers and len(between) == 1:
            return substitute(expr, {between[0]: self.steps[between[0]][-1].after})
        return expr

    def symbol(self, *wishes: str, shape: Shape = (), role: Role = "defined", **details: Any) -> Quantity:
        """A quantity for the page, under the first of these names that looks like no other."""
        name = self._free_name(wishes)
        self.write(name, spelled(name))
        return Quantity(name, role, shape, details.pop("order", LAST), **details)

    def letter(self, *wishes: str) -> str:
        """A letter that is no index and no name."""
        return self.symbol(*wishes).name

    def write(self, name: str, symbol: Spelled) -> None:
        self.notation = replace(self.notation, symbols={**self.notation.symbols, name: symbol})

    def is_free(self, symbol: Spelled) -> bool:
        return all(symbol.look != other.look for other in self.notation.symbols.values())

    def loss_in(self, *quantities: Quantity) -> Expr | None:
        """The loss in these quantities and constants alone, if it has a short form like that."""
        loss = unfolded(Entry(self.model.loss), self.forward, keeping=quantities)
        used = {quantity for quantity in mentions(loss) if quantity.role != "const"} if loss is not None else None
        return loss if used == set(quantities) and length(loss) <= RESTATED else None

    def opened_to(self, expr: Expr, *starts: Quantity) -> Expr | None:
        """`expr` with everything written in that is computed from the starts, unless that is very long."""
        moving = downstream(self.program, starts) - set(starts)
        return unfolded(expr, self.program, keeping=self.program.keys() - moving)

    def _free_name(self, wishes: Collection[str]) -> str:
        spare = (f"{next(iter(wishes))}{accent}" for accent in chain(["tilde", "bar"], count(2)))
        for name in chain(wishes, spare):
            if name not in self.notation.symbols and self.is_free(spelled(name)) and self.letters.claim([name]):
                return name
        raise AssertionError("there is no end to the spare names")

    def _name_things(self) -> None:
        model, course = self.model, self.course
        named = {q.name: bool(q.shape) for q in (*model.quantities.values(), *self.forward) if q.name != "loss"}
        named |= dict.fromkeys(model.size_names, False)
        parts = self._parts() | {"examples": EXAMPLES, "example": "example′", "cost": COST.name, "rate": RATE.name}
        gradients = {quantity.adjoint.name for quantity in (*model.quantities.values(), *self.forward)}
        meant = {
            name: name if name in named.keys() | gradients | {"loss"} else parts.get(name) for name in course.usual
        }
        wishes = {meant[name] or "": symbol for name, symbol in course.usual.items() if meant[name]}
        required = {}
        for name, symbol in course.required.items():
            if name not in {*named, *gradients, *parts, "loss"}:
                known = ", ".join([*named, *(part for part in PARTS if part in {*parts, "loss"})])
                raise SymderiveError(f"there is no '{name}' to give a symbol to; there are {known}, and d_NAME")
            required[name if name in named else parts.get(name, name)] = symbol
        while clashes := course.notation.naming(named, wishes | required).shared({*wishes, *required}):
            if (loser := next((name for name in clashes[0] if name in wishes and name not in required), None)) is None:
                raise SymderiveError(f"{' and '.join(clashes[0])} would share a symbol; give another to one of them")
            del wishes[loser]
        wishes |= required
        self.notation = replace(course.notation.naming(named, wishes), first=first_subscript(self.forward))
        for name, usual in OWN_NAMES.items():
            if name not in self.notation.symbols:
                self.write(name, next(s for s in map(spelled, (*usual, f"{usual[0]}tilde")) if self.is_free(s)))
        local = {node.id for each in model.functions.values() for node in ast.walk(each) if isinstance(node, ast.Name)}
        stems = {s.stem for s in self.notation.symbols.values() if not (s.accent or s.below or s.above)}
        self.letters = Letters(model, [EXAMPLES] * self.one_example, stems | local | set(named))
        if "example′" in wishes:
            self.write(self.letters.next(EXAMPLES, ()), wishes["example′"])

    def _parts(self) -> dict[str, str]:
        """The name of what plays each part."""
        model = self.model
        (layer,) = self.structure.input_layers if self.structure and self.linear else (None,)
        parts = {
            "input": model.inputs[0] if len(model.inputs) == 1 else None,
            "target": self.target,
            "weights": layer and layer.weight,
            "bias": layer and layer.bias,
            "score": self.score,
            "prediction": model.prediction or self.activation,
        }
        return {part: quantity.name for part, quantity in parts.items() if quantity}


def _structure(model: Model) -> Structure:
    """The model's structure. A score or an activation that it only writes inside other lines gets a line of its own."""
    structure = Structure(model, name_score=bool(model.targets) and not model.program.recurrent)
    score, graph = structure.score, structure.graph
    if score is None or not model.targets or (squashed := _squashed(score)) in graph.values():
        return structure
    kinds = (Softmax, LogSoftmax, LogSumExp) if score.shape else (Sigmoid, Softplus)
    found = (part for expr in graph.values() for part in walk(expr) if isinstance(part, kinds))
    arguments = (part.body if score.shape else part.args[0] for part in found)
    if not any(isinstance(argument, Entry) and argument.quantity == score for argument in arguments):
        return structure
    name = model.unused("p", "q") if model.prediction else model.unused("yhat", "p")
    output = Quantity(name, "defined", score.shape, score.order)

    def named(part: Expr) -> Expr:
        own = isinstance(part, Softmax) and isinstance(part.body, Entry) and part.body.quantity == score
        return Entry(output, part.at) if own else Entry(output) if part == squashed else part

    lines: dict[Quantity, Expr] = {}
    for quantity, expr in graph.items():
        lines |= {quantity: rewrite(expr, named)} | ({output: squashed} if quantity == score else {})
    return Structure(model, lines)


def _squashed(score: Quantity) -> Expr:
    at = Entry(score).at
    indices = tuple(index for index in at if isinstance(index, Index))
    return Softmax(Entry(score), indices, at) if indices else Sigmoid(Entry(score))


def _is_dense(expr: Expr) -> bool:
    """Whether a line is `weight @ vector + bias` and no more."""
    terms = expr.args if expr.is_Add else (expr,)
    found = [(layer, product) for layer, product, _ in layers(expr)]
    return len(found) == 1 and found[0][1] in terms and len(terms) == 1 + bool(found[0][0].bias)


def first_subscript(program: Program) -> int:
    """Entries count from 1, as on paper, unless the model does arithmetic with its subscripts."""
    for part in (part for expr in program.values() for part in walk(expr)):
        shifted = isinstance(part, Bracket) and (sorted(n for _, n in part.gap.terms) != [-1, 1] or len(part.free) != 2)
        if shifted or isinstance(part, Position) or (isinstance(part, Entry) and not part.plain):
            return 0
    return 1
