"""What each statement of a document does: it defines, declares, sets a condition, or claims something."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from symderive.algebra.graph import upstream
from symderive.algebra.quantities import Quantity
from symderive.algebra.trees import mentions
from symderive.checking.notes.declarations import Declarations, is_capital
from symderive.checking.notes.differentials import DIFFERENTIAL, GRADIENT, sign_of_d, with_d
from symderive.checking.notes.functions import is_builtin
from symderive.checking.notes.names import LOSSES, Head, Names, has_derivative, head_of, identifier, letters_in
from symderive.checking.notes.statements import LAYERS, Layers, Side, Statement, statements_of, words_of
from symderive.syntax.latex.chains import chains_of
from symderive.syntax.latex.documents import Document
from symderive.syntax.latex.tree import (
    Big,
    Derivative,
    Factors,
    Group,
    Node,
    Number,
    Postfix,
    Relation,
    Symbol,
    Table,
    Terms,
    letter_of,
)
from symderive.syntax.model import Model

EQUALS = ("=", ":=", "=:")
_ESTIMATES = (r"\hat{", "^{*}", "ML", "LS", "MAP", "opt", "ridge", "new", "old")


@dataclass(frozen=True, eq=False)
class Definition:
    key: str
    head: Head
    body: Side
    statement: Statement
    uses: frozenset[str]


class Link(NamedTuple):
    """One `=` of a statement, between the sides `at` and `at + 1`."""

    statement: Statement
    at: int


class Outline:
    def __init__(self, document: Document, model: Model | None = None) -> None:
        self.document, self.model = document, model
        chains = chains_of(document.formulas)
        self.words = words_of(chains) | {
            name for name in (model.quantities if model else ()) if name.isalpha() and name.isascii() and len(name) > 1
        }
        written = statements_of(chains, self.words)
        self.sign_of_d = sign_of_d(written, model)
        written = [self._with_d(statement) for statement in written]
        self.layers = Layers(written)
        is_deep = any(
            self.layers.is_generic(s.sides[0].nodes)
            and not any(has_derivative(side.node) for side in s.sides)
            and s.signs[:1] == ["="]
            for s in written
        )
        self.depth = LAYERS if is_deep or not self.layers.numbers else max(self.layers.numbers)
        self.layer = max(1, min(2, self.depth - 1))
        definite = [self._at(statement, self.layer) for statement in written]
        equations = [
            (s.sides[0].node, s.sides[1].node)
            for s in definite
            if s.signs[:1] in (["="], [":="]) and s.sides[0].node and not isinstance(s.sides[1].node, Number)
        ]
        related = [
            Relation(tuple(s.signs), (s.sides[0].node, s.sides[1].node))
            for s in definite
            if len(s.sides) == 2 and s.sides[0].node and s.sides[1].node and s.signs[0] == r"\ne"
        ]
        self.names = Names([*(side.node for s in definite for side in s.sides if side.node), *related], equations)
        self.statements = [self._normal(statement) for statement in definite]
        self.definitions: dict[str, list[Definition]] = defaultdict(list)
        self.roles: dict[Link, str] = {}  # of each `=` that claims nothing
        self.conditions: dict[int, Relation] = {}  # by the place of the statement that is one
        self.variables: dict[str, int] = {}  # what is differentiated by, and where first
        self.solving: set[int] = set()  # the statements that come after something was set to zero
        self.split: set[str] = set()  # families such as L and L_i, which are two things
        self.borrowed = dict(self._borrow(model)) if model else {}  # the model's quantities, by their families
        self._closures: dict[tuple[str, int], frozenset[Definition]] = {}
        for statement in self.statements:
            for node in (node for node in statement.nodes if isinstance(node, Derivative)):
                for family in self.names.families([node.body] if node.sign == GRADIENT else node.by):
                    self.variables.setdefault(family, statement.place)
        copies = [
            self._normal(self._at(s, n))
            for s in written
            if self.layers.is_generic(s.nodes)
            for n in range(1, self.depth + 1)
        ]
        self._sort(copies)
        self._repeat(copies)
        self._define_from_prose()
        self.declared = Declarations(self.names, [*self.statements, *copies], self.definitions.keys(), document.prose)
        if model and self.borrowed:
            self.declared.sizes |= set(model.size_names)
            self.declared.views.clear()
            self.declared.of_examples.clear()

    def _with_d(self, statement: Statement) -> Statement:
        sides = tuple(replace(side, node=side.node and with_d(side.node, self.sign_of_d)) for side in statement.sides)
        return replace(statement, sides=sides) if self.sign_of_d else statement

    def _borrow(self, model: Model) -> Iterator[tuple[str, Quantity]]:
        """A note that sums over examples says for itself what each one gives, since a model is of one example."""
        symbols = [node for statement in self.statements for node in statement.nodes if isinstance(node, Symbol)]
        if any(self.names.name(symbol).example for symbol in symbols):
            return
        named = {_plain(name): quantity for name, quantity in model.quantities.items()}
        heads = {
            head.symbol.letter for s in self.statements if s.signs[:1] == ["="] and (head := head_of(s.sides[0].node))
        }
        for symbol in (*symbols, Symbol("L")):
            family = self.names.name(symbol).family
            is_loss = (
                symbol.letter in LOSSES
                and not model.is_layer
                and symbol.letter not in {*model.size_names, *heads - {"L", r"\mathcal{L}"}}
            )
            if quantity := named.get(_plain(identifier(family))) or (
                model.output if is_loss and symbol.is_bare else None
            ):
                yield family, quantity

    def losses(self) -> list[Symbol]:
        found = [Symbol(letter) for letter in LOSSES if self.key(Symbol(letter)) in {*self.definitions, *self.borrowed}]
        return found[:2] or [Symbol("L")]

    @cached_property
    def moving(self) -> set[str]:
        """The names that have a differential."""
        bodies = (
            node.body
            for s in self.statements
            for node in s.nodes
            if isinstance(node, Derivative) and node.sign == DIFFERENTIAL
        )
        return self.names.families(body for body in bodies if isinstance(body, Symbol))

    def _at(self, statement: Statement, layer: int) -> Statement:
        if not (self.layers.letters or self.layers.counted):
            return statement
        return replace(statement, sides=tuple(self._definite(side, layer) for side in statement.sides))

    def _definite(self, side: Side, layer: int) -> Side:
        values = dict.fromkeys(self.layers.letters, layer) | {"L": self.depth}
        return replace(side, node=side.node and self.layers.at(side.node, values))

    def _normal(self, statement: Statement) -> Statement:
        sides = tuple(replace(side, node=side.node and self.names.normal(side.node)) for side in statement.sides)
        return replace(statement, sides=sides)

    def read(self, side: Side) -> Side:
        """A side that is not in the document, as the document would mean it."""
        node = self._definite(replace(side, node=side.node and with_d(side.node, self.sign_of_d)), self.layer).node
        return replace(side, node=node and self.names.normal(node))

    def key(self, symbol: Symbol, arguments: Sequence[Node] | None = None) -> str:
        """What a definition is filed under: the family, and for P(y = 1 | x) the value too."""
        name = self.names.name(symbol)
        values = [a.sides[-1] for a in arguments or () if isinstance(a, Relation)]
        fixed = "".join(f"({value.text})" for value in values if isinstance(value, Number))
        is_part = name.family in self.split and (name.places or name.example)
        return name.family + "'" * (symbol.primes if arguments is None else 0) + fixed + "_{·}" * bool(is_part)

    def _sort(self, copies: list[Statement]) -> None:
        last_zero = None
        for statement in self.statements:
            head = head_of(statement.sides[0].node)
            if head and len(statement.sides) > 1 and statement.signs[0] in EQUALS:
                self._note_split(head, statement.sides[1].node)
        for statement in self.statements:
            if (condition := self._condition(statement)) is not None:
                self.conditions[statement.place] = condition
                self.roles |= {Link(statement, at): "" for at in range(len(statement.signs))}
                continue
            if last_zero and (last_zero.section == statement.section or statement.chain.implied):
                self.solving.add(statement.place)
            for at, sign in enumerate(statement.signs):
                if (role := self._role(statement, at, sign)) is not None:
                    self.roles[Link(statement, at)] = role
                if (
                    at == 0
                    and role == ""
                    and has_derivative(statement.sides[1].node)
                    and isinstance(statement.sides[1].node, Derivative)
                ):
                    self._repeat([copy for copy in copies if copy.place == statement.place])
                if sign == "=" and is_zero(statement.sides[at + 1].node) and self.variables:
                    last_zero = statement if min(self.variables.values()) <= statement.place else last_zero

    def _note_split(self, head: Head, body: Node | None) -> None:
        own = self.names.name(head.symbol)
        is_list = isinstance(body, Table | Postfix) or (isinstance(body, Big) and body.word == "stack")
        uses = (name for name in map(self.names.name, self.names.symbols(body)) if name.family == own.family)
        is_picked = bool(own.places or own.example or head.picks)
        if not (is_list or has_derivative(body)) and any(bool(n.places or n.example) != is_picked for n in uses):
            self.split.add(own.family)

    def _condition(self, statement: Statement) -> Relation | None:
        """The statement, if it only says which case is meant or which value something has."""
        nodes = [side.node for side in statement.sides if side.node]
        if len(nodes) < max(2, len(statement.sides)) or any(map(has_derivative, nodes)):
            return None
        signs = set(statement.signs)
        is_aside = not statement.chain.formula.displayed or statement.chain.follows is not None
        of_indices = all(
            set(letters_in(node)) <= self.names.indices | self.names.size_letters
            and (letters_in(node) or isinstance(node, Number))
            for node in nodes
        )
        of_labels = any(letter_of(node) in self.names.indices for node in nodes) and all(
            isinstance(node, Symbol) for node in nodes
        )
        is_value = (
            isinstance(nodes[0], Symbol)
            and len(nodes) == 2
            and all(isinstance(n, Number | Terms) for n in nodes[1].walk())
        )
        is_inequality = signs <= {"<", ">", r"\le", r"\ge", r"\ne"} and is_aside
        is_condition = is_inequality or (
            signs == {"="}
            and (is_value or (is_aside and (of_labels or (of_indices and letter_of(nodes[0]) in self.names.indices))))
        )
        if is_value and isinstance(nodes[0], Symbol) and not is_aside and self.key(nodes[0]) in self.definitions:
            return None
        return Relation(tuple(statement.signs), tuple(nodes)) if is_condition else None

    def _role(self, statement: Statement, at: int, sign: str) -> str | None:
        """Why this relation is not a step, which is nothing if it is a definition or a declaration."""
        left, right = statement.sides[at : at + 2]
        if sign not in EQUALS:
            return "" if sign == r"\in" else "an update" if sign == r"\leftarrow" else "not an equation"
        if at == 0 and self._is_update(left.node, right.node):
            return "an update"
        if at == 0 and self._is_listing(left.node, right.node):
            return ""
        for name, body in ((left, right), (right, left)) if at == 0 else ((right, statement.sides[0]),):
            head = head_of(name.node)
            if (
                head is None
                or not self._is_new(head, statement)
                or (name is right and not self._is_unused(head, statement))
            ):
                continue
            if self._is_solution(head, body, statement):
                return "a solution of the equation before it"
            self.define(head, body, statement)
            return ""
        return None

    def _is_new(self, head: Head, statement: Statement) -> bool:
        symbol = head.symbol
        is_gradient = symbol.letter == "d" and head.parameters is not None
        is_fixed = is_builtin(symbol.letter) and (head.parameters is not None or symbol.letter in ("log", "exp"))
        is_entry = any(isinstance(place, Number) for place in self.names.name(symbol).places)
        is_derived = symbol.primes and (
            head.parameters is not None or self.names.name(symbol).family in self.definitions
        )
        is_known = symbol.letter in ("I", "1", "0") and not self.names.name(symbol).places
        is_known = is_known or self.key(symbol) in self.borrowed
        return (
            not (is_gradient or is_fixed or is_entry or is_derived or is_known)
            and self.key(symbol, head.parameters) not in self.definitions
        )

    def _is_unused(self, head: Head, statement: Statement) -> bool:
        """Whether a name on the right of an `=` is met there for the first time."""
        family = self.names.name(head.symbol).family
        earlier = (side.node for s in self.statements[: statement.place] for side in s.sides)
        own = (side.node for side in statement.sides if head_of(side.node) != head)
        later = (head_of(s.sides[0].node) for s in self.statements[statement.place + 1 :] if s.signs[:1] == ["="])
        is_defined_later = any(other and self.names.name(other.symbol).family == family for other in later)
        is_special = head.symbol.letter in (r"\delta", "e") and len(self.names.name(head.symbol).places) == 2
        return not (is_defined_later or is_special or head.parameters) and family not in self.names.families(
            [*earlier, *own]
        )

    def _is_update(self, left: Node | None, right: Node | None) -> bool:
        first = right.terms[0] if isinstance(right, Terms) and len(right.terms) > 1 else None
        if not isinstance(left, Symbol) or right is None:
            return False
        if left in self.names.symbols(right) and self.key(left) not in self.definitions:
            return not isinstance(right, Postfix)
        is_variable = any(family.startswith(left.letter) for family in self.variables)
        is_moved = (
            isinstance(first, Symbol)
            and first.letter == left.letter
            and (first.above, first.below) != (left.above, left.below)
        )
        is_counted = any(tag.bracket == "[" for tag in left.above) and not self.layers.letters & {"k", "n"}
        steps = any(isinstance(n, Symbol) and n.letter in (r"\eta", r"\alpha") for n in right.walk()) or has_derivative(
            right
        )
        return is_moved and is_variable and (steps or not (is_counted or left.below))

    def _is_listing(self, left: Node | None, right: Node | None) -> bool:
        """x = (x₁, …, xₙ), θ = {W, b}, and A = Aᵀ."""
        base = right.base if isinstance(right, Postfix) else right
        if isinstance(left, Postfix) and left.base == right:
            return isinstance(right, Symbol) and self.key(right) not in self.definitions
        if not isinstance(left, Symbol):
            return False
        is_list = isinstance(base, Table) or (isinstance(base, Big) and base.word == "stack")
        is_own = self.names.name(left).family in self.names.families([base]) and not has_derivative(base)
        is_mirror = base == left and self.key(left) not in self.definitions
        return (
            (is_list and is_own)
            or is_mirror
            or (isinstance(base, Group) and len(base.items) > 1 and base.bracket != r"\langle")
        )

    def _is_solution(self, head: Head, body: Side, statement: Statement) -> bool:
        """Whether this gives a variable's best value, in terms of what its loss already has."""
        family = self.names.name(head.symbol).family
        if self.variables.get(family, len(self.statements)) >= statement.place:
            return False
        users = [
            d for found in self.definitions.values() for d in found if family in self.inputs(d.key, statement.place)
        ]
        known = {name for user in users for name in self.inputs(user.key, statement.place)} | self.definitions.keys()
        new = {
            name
            for name in self.names.families([body.node]) - known
            if not name.startswith((r"\bar", r"\mathrm")) and name not in self.names.size_letters | {"I"}
        }
        return (statement.place in self.solving and not self._is_differentiated(family, statement)) or (
            bool(users) and not new
        )

    def _is_differentiated(self, family: str, since: Statement) -> bool:
        bodies = (node.body for s in self.statements[since.place :] for node in s.nodes if isinstance(node, Derivative))
        return any(isinstance(body, Symbol) and self.names.name(body).family == family for body in bodies)

    def is_estimate(self, nodes: Iterable[Node | None]) -> bool:
        """Whether a name here marks the best value of a variable."""
        families = self.names.families(nodes) - self.variables.keys()
        marked = (family for family in families if any(mark in family for mark in _ESTIMATES))
        return any(
            variable in family
            for family in marked
            for variable in self.variables
            if variable.lstrip("\\") not in "hatmr"
        )

    def define(self, head: Head, body: Side, statement: Statement) -> Definition:
        key = self.key(head.symbol, head.parameters)
        body = replace(body, node=body.node and self.names.counted(body.node))
        uses = frozenset(self.key(symbol) for symbol in self.names.symbols(body.node)) | self.names.families(
            [body.node]
        )
        self.definitions[key].append(definition := Definition(key, head, body, statement, uses))
        self._closures.clear()
        return definition

    def _repeat(self, copies: list[Statement]) -> None:
        """Define for every layer what is defined for layer l."""
        for copy in copies:
            head = head_of(copy.sides[0].node)
            defines = self.roles.get(Link(self.statements[copy.place], 0)) == "" and copy.signs[0] in EQUALS
            if head and defines and copy.place not in self.conditions and self._is_new(head, copy):
                self.define(head, copy.sides[1], copy)

    def _define_from_prose(self) -> None:
        """In "let e stand for f(x) − y", a lone new name is followed in its sentence by a lone formula."""
        used = {name for found in self.definitions.values() for definition in found for name in definition.uses}
        for first, second in zip(self.statements, self.statements[1:], strict=False):
            head, body, between = head_of(first.sides[0].node), second.sides[0], second.chain.formula.before
            if (
                first.signs
                or second.signs
                or not head
                or head_of(body.node)
                or not body.node
                or first.chain.formula is second.chain.formula
            ):
                continue
            key, is_near = (
                self.key(head.symbol, head.parameters),
                len(between) < 60 and not set(between) & set(".。;\n"),
            )
            agree = self.names.free_letters(head.symbol) == self.names.free_letters(body.node)
            is_known = self.names.families([body.node]) & (used | self.definitions.keys())
            is_shape = isinstance(body.node, Factors) and r"\times" in body.node.signs
            if (
                is_near
                and agree
                and is_known
                and not is_shape
                and key not in used
                and self._is_new(head, first)
                and key not in self.names.families([body.node])
            ):
                self.define(head, body, first)

    def definition(self, key: str, place: int) -> Definition | None:
        """The one in force at a statement: the latest before it, or else the first after."""
        found = self.definitions.get(key, ())
        return next((d for d in reversed(found) if d.statement.place <= place), found[0] if found else None)

    def closure(self, key: str, place: int) -> frozenset[Definition]:
        """The definitions that a name rests on, its own among them."""
        if (key, place) not in self._closures:
            found, pending = set(), [key]
            while pending:
                if (definition := self.definition(pending.pop(), place)) and definition not in found:
                    found.add(definition)
                    pending += definition.uses - {
                        self.key(p)
                        for p in definition.head.parameters or ()
                        if isinstance(p, Symbol) and definition.key != key
                    }
            self._closures[key, place] = frozenset(found)
        return self._closures[key, place]

    def inputs(self, key: str, place: int) -> set[str]:
        """Every name that a name rests on."""
        found = {name for definition in self.closure(key, place) for name in definition.uses}
        if self.model and (own := [self.borrowed[name] for name in (key, *found) if name in self.borrowed]):
            graph = self.model.graph
            used = upstream(graph, *(q for line in own if line in graph for q in mentions(graph[line])))
            found |= {family for family, quantity in self.borrowed.items() if quantity in used}
        return found

    def index_parameters(self, definition: Definition) -> list[Node]:
        """The parameters that are indices, as k is in P(y = k | x)."""
        if definition.body.node is None:
            return []
        given = (part.sides[-1] if isinstance(part, Relation) else part for part in definition.head.parameters or ())
        return [part for part in given if letter_of(part) in self.names.free_letters(definition.body.node)]

    def is_input(self, family: str) -> bool:
        return any(
            family in definition.uses and self.declared.rank(family) and family != "e"
            for found in self.definitions.values()
            for definition in found
        )

    def is_stacked(self, nodes: Iterable[Node | None]) -> bool:
        """Whether these formulas have a capital that holds all the examples."""
        return any(is_capital(family) and family in self.declared.views for family in self.names.families(nodes))

    def counts_of(self, family: str) -> set[str]:
        """The sizes up to which sums run along an array's first subscript, and those that number its last vector."""
        uses = (self.names.name(node) for s in self.statements for node in s.nodes if isinstance(node, Symbol))
        firsts = {
            letter_of(name.example or name.places[0])
            for name in uses
            if name.family == family and (name.example or name.places)
        }
        highs = (
            node.high
            for s in self.statements
            for node in s.nodes
            if isinstance(node, Big) and firsts & set(node.letters)
        )
        return self.names.families(highs) | (firsts & self.declared.sizes)  # type: ignore[return-value]

    @cached_property
    def classes(self) -> list[str]:
        """The letters that may name the true class: those that one side of an equation has, and the other lacks."""
        sides = (
            (s.sides[at].node, s.sides[at + 1].node)
            for s, at in self.links()
            if s.signs[at] == "=" and s.place not in self.conditions
        )
        lone = {
            letter for a, b in sides if a and b for letter in self.names.free_letters(a) ^ self.names.free_letters(b)
        }
        return sorted(lone - {"i", "j"} - (self.names.summed - {"c", "t", "k"}))[:3]

    @cached_property
    def first(self) -> int:
        """The subscript that arrays start at."""
        lows = {node.low for s in self.statements for node in s.nodes if isinstance(node, Big)}
        return int(Number("1") in lows or not (Number("0") in lows or self.declared.says("count from 0")))

    def is_used(self, key: str) -> bool:
        return any(
            key in definition.uses and not has_derivative(definition.body.node)
            for found in self.definitions.values()
            for definition in found
        )

    def is_differentiated(self, symbol: Symbol) -> bool:
        return self._is_differentiated(self.names.name(symbol).family, self.statements[0]) if self.statements else False

    def has_examples(self, node: Node, place: int) -> bool:
        keys = self.names.families([node])
        return any(name in self.declared.of_examples for key in keys for name in (key, *self.inputs(key, place)))

    def shared_letters(self, statement: Statement, is_defining: bool) -> set[str]:
        """The indices that a sum with none of its own leaves alone."""
        first = statement.sides[0].node
        is_named = first and not is_defining and not any(isinstance(node, Big) for node in first.walk())
        return self.names.free_letters(first) if first and is_named else set()

    def outputs(self, statement: Statement) -> list[str]:
        """The last things that are computed, on the way from what this statement differentiates by."""
        found = [
            d
            for key in self.definitions
            if (d := self.definition(key, statement.place)) and not has_derivative(d.body.node)
        ]
        asked = self.names.families(by for node in statement.nodes if isinstance(node, Derivative) for by in node.by)
        asked |= {
            name
            for key in self.names.families(side.node for side in statement.sides)
            for d in self.closure(key, statement.place)
            for node in d.body.nodes
            if isinstance(node, Derivative)
            for name in self.names.families(node.by)
        }
        losses = {d.key for d in found if d.head.symbol.letter in ("L", "J", r"\mathcal{L}")}
        after = [d.key for d in found if d.key not in losses and asked & {d.key, *self.inputs(d.key, statement.place)}]
        functions = {d.key for d in found if d.head.parameters} - self.variables.keys()
        after = [key for key in after if key not in functions]
        last = [
            key
            for key in after
            if not any(
                key in self.inputs(other, statement.place) and other not in self.inputs(key, statement.place)
                for other in after
            )
        ]
        return [key for key in last if key in self.variables] or last

    @cached_property
    def singled_out(self) -> set[tuple[str, str | None]]:
        """Each input that a definition picks by a letter which nothing binds, and which picks from no other array."""
        uses = {
            (name.family, letter_of(name.places[0]))
            for s in self.statements
            for node in s.nodes
            if isinstance(node, Symbol) and len((name := self.names.name(node)).places) == 1
        }
        bodies = [d for found in self.definitions.values() for d in found if d.body.node]
        loose = {
            letter
            for d in bodies
            for letter in self.names.free_letters(d.body.node or Node()) - self.names.free_letters(d.head.symbol)
        }
        letters = Counter(letter for _, letter in uses)
        return {
            (family, letter)
            for family, letter in uses
            if letter in loose - self.names.summed - set("ijk")
            and letters[letter] == 1
            and family not in self.definitions
        }

    def links(self) -> Iterator[Link]:
        return (Link(statement, at) for statement in self.statements for at in range(len(statement.signs)))


def _plain(name: str) -> str:
    name = name.replace("_", "").replace("ŷ", "yhat")
    return {"eps": "epsilon", "lam": "lambda"}.get(name, name)


def is_zero(node: Node | None) -> bool:
    return node in (Number("0"), Symbol("0", bold=True)) or (isinstance(node, Postfix) and is_zero(node.base))
