"""Derivatives in all their spellings, and calls of the document's functions, which primes differentiate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from sympy import Add, Expr, Mul, S, sin

from symderive.algebra.brackets import Inside
from symderive.algebra.leaves import Entry, Size, free
from symderive.algebra.partials import Partial
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import Subscript, axes
from symderive.algebra.trees import entry_of, mentions, with_entries
from symderive.calculus.chain import derivative
from symderive.checking.notes.arrays import Array, Lie, Misfit, transposed
from symderive.checking.notes.differentials import DIFFERENTIAL, GRADIENT
from symderive.checking.notes.functions import ENTRYWISE, PAIRWISE, USUAL, WHOLE, is_builtin
from symderive.checking.notes.names import EXAMPLE, LOSSES, Names
from symderive.checking.notes.outline import Definition
from symderive.checking.notes.reach import Call
from symderive.checking.notes.readings import Fork, Kind
from symderive.checking.notes.scope import Frame, Variable
from symderive.checking.notes.variables import Variables
from symderive.syntax.latex.tokens import Unreadable
from symderive.syntax.latex.tree import Derivative, Node, Postfix, Power, Relation, Symbol, ungrouped

_ACTIVATIONS = {"sigmoid": "sigmoid|logistic", "tanh": "tanh|hyperbolic", "relu": "relu|rectif"}


@dataclass
class Derivatives(Variables):
    unrelated: list[str] = field(default_factory=list)  # derivatives of what does not depend on their variable

    def call(self, node: Call, frame: Frame, want: int | None) -> Array:
        function, scope = node.function, self.scope
        key = self.outline.key(function, node.arguments)
        definition = self.definition(key) or self.definition(key := self.outline.key(replace(function, primes=0)))
        if function.primes:
            return self._primed_call(node, frame, want)
        if definition:
            return self._applied(definition, node, frame, want)
        word = function.letter.lower()
        if key in self.outline.borrowed:
            return self.symbol(function, frame)
        if word in WHOLE and len(node.arguments) == 1:
            return self.picked(
                WHOLE[word](scope, self.lower(node.arguments[0], frame, 2 if word in ("tr", "det", "trace") else 1)),
                self.outline.names.name(function).places,
                frame,
            )
        if self._is_loss(function):
            return self.loss(function, frame)
        arguments = [self.lower(argument, frame, want) for argument in node.arguments]
        if word in PAIRWISE and len(arguments) == 2:
            return scope.entrywise(PAIRWISE[word], *arguments)
        if len(arguments) != 1 or (function.below and is_builtin(word) and word != "log"):
            raise Unreadable(f"the function {key} is not defined. Define it with a formula")
        if function.below and word == "log":
            base = self.lower(function.below[0][0], frame)
            return scope.entrywise(lambda u, b: ENTRYWISE["log"](u) / ENTRYWISE["log"](b), arguments[0], base)
        return scope.entrywise(ENTRYWISE[word] if is_builtin(word) else self._undefined(function, key), arguments[0])

    def _undefined(self, function: Symbol, key: str) -> Callable[[Expr], Expr]:
        """A function that has no formula: a usual one, one that the words name, or else any function at all."""
        scope = self.scope

        def arbitrary(u: Expr) -> Expr:
            a, b, c = (scope.stand_in(f"{key}:{n}")() for n in range(3))
            return (2 + sin(u + a) + b * sin(u / 2 + c) / 4) / 4  # between 0 and 1, in case its logarithm is taken

        options: dict[Callable[[Expr], Expr], str] = (
            {USUAL[key][0]: f"{key} is {USUAL[key][1]}."} if key in USUAL else {}
        )
        options[arbitrary] = f"{key} is any function that works entry by entry."
        if key not in USUAL or key == r"\sigma":
            options |= {
                ENTRYWISE[name]: f"{key} is {name}."
                for name, words in _ACTIVATIONS.items()
                if self.outline.declared.says(words) and ENTRYWISE[name] not in options
            }
        if key not in USUAL:
            scope.guesses.append(f"the function {key} is not defined. Define it with a formula")
        return scope.reading.pick(Fork(Kind.HABIT, "function", key), options)

    def _applied(self, definition: Definition, node: Call, frame: Frame, want: int | None) -> Array:
        names, indices = self.outline.names, self.outline.index_parameters(definition)
        parameters, places = definition.head.parameters or (), list(names.name(node.function).places)
        if len(parameters) != len(node.arguments):
            if not all(isinstance(part, Symbol | Power | Relation) for part in node.arguments) and parameters:
                raise Unreadable(
                    f"{definition.key} is defined with {len(parameters)} arguments, not {len(node.arguments)}"
                )
            parameters = parameters[: len(node.arguments)] if len(node.arguments) == 1 else ()
        arguments, examples = dict[str, Array](), []
        for pair in zip(parameters, node.arguments, strict=False):
            parameter, given = (part.sides[-1] if isinstance(part, Relation) else ungrouped(part) for part in pair)
            own = names.name(parameter) if isinstance(parameter, Symbol) else None
            theirs = names.name(given) if isinstance(given, Symbol) else None
            if parameter in indices:
                places.append(given)
            elif (
                own
                and theirs
                and own.family == theirs.family
                and len(own.places) == len(theirs.places)
                and own.family not in frame.arguments
            ):
                examples += [theirs.example] if theirs.example else []
                if own.places and not names.name(definition.head.symbol).places:
                    frame = frame.binding(
                        {
                            a: self.scope.letter(b, frame)
                            for a, b in zip(map(str_of, own.places), map(str_of, theirs.places), strict=True)
                        }
                    )
            elif own and not own.places:
                arguments[own.family] = self.lower(given, frame, self.outline.declared.rank(own.family) or want)
            elif parameter != given:
                raise Unreadable(f"{definition.key} is called with an argument that its definition cannot take")
        if not parameters:
            examples = [name.example for symbol in names.symbols(node) if (name := names.name(symbol)).example]
        if examples:
            frame = frame.binding({EXAMPLE: self.scope.letter(str_of(examples[0]), frame)})
        if arguments:
            return self.inlined(definition, frame, frame.arguments | arguments, places)
        return self.picked(
            self.symbol(
                replace(node.function, below=_unplaced(node.function, names)),
                replace(frame, stacked=bool),
                want,
                definition.key,
            ),
            places,
            frame,
        )

    def _primed_call(self, node: Call, frame: Frame, want: int | None) -> Array:
        """f′(u) is the slope of f at a point of its own, which then takes the value u."""
        if len(node.arguments) != 1:
            raise Unreadable("a prime on a function of several arguments does not say which one moves")
        point = Quantity(f"point{self.scope.label()}", "input")
        placeholder = Symbol(point.name)
        inner = replace(
            frame, arguments=frame.arguments | {self.outline.key(placeholder): Array((), lambda: Entry(point))}
        )
        plain = replace(node.function, primes=0)
        definition = self.definition(self.outline.key(plain, node.arguments))
        if definition and not definition.head.parameters:
            return self.primed(plain, node.function.primes, frame, node.arguments[0])
        value, argument = (
            self.call(Call(plain, (placeholder,)), inner, None),
            self.lower(node.arguments[0], frame, want),
        )
        if value.rank:
            raise Misfit(f"{plain.letter} has a prime, but is not a function of one number")

        def slope(u: Expr) -> Expr:
            expr = value.at()
            for _ in range(node.function.primes):
                expr = derivative(expr, Entry(point))
            return with_entries(expr, [point], lambda _: u, free(u))

        return self.scope.entrywise(slope, argument)

    def primed(self, node: Node, order: int, frame: Frame, by: Node | None = None) -> Array:
        """A prime with no variable named."""
        if (
            isinstance(node, Symbol)
            and (found := self.definition(self.outline.key(node)))
            and len(found.head.parameters or ()) == 1
        ):
            return self._primed_call(Call(replace(node, primes=order), found.head.parameters or ()), frame, None)
        return self.derivative(Derivative("d", (by,) * order, node), frame)

    def derivative(self, node: Derivative, frame: Frame) -> Array:
        assert node.body is not None
        if node.sign == DIFFERENTIAL:
            return self._differential(node.body, frame)
        if node.sign == GRADIENT:
            return self._gradient(node.body, frame)
        body = ungrouped(node.body)
        is_loss = isinstance(body, Symbol) and self._is_loss(body)
        value = self.loss(body, frame) if isinstance(body, Symbol) and is_loss else self.lower(body, frame)
        outputs, variables = value.rank, [self._variable(by, body) for by in node.by]
        for by in variables:
            value = self._by(value, body, by, frame, node.sign)
        lie: Lie = "either" if value.rank == 1 else "column"
        is_hessian = len(variables) > 1
        return replace(
            value,
            lie=lie,
            outputs=None if is_hessian and not outputs else outputs,
            link=(self._family(body), self._family(variables[-1])),
        )

    def _gradient(self, by: Node, frame: Frame) -> Array:
        """dW, as in code: the gradient of the loss, or of the sum of the examples' losses."""
        scope, losses = self.scope, self.outline.losses()
        words = {loss: f"A d before a name is the gradient of {self.outline.key(loss)}." for loss in losses}
        value = self.derivative(
            Derivative(r"\partial", (by,), scope.reading.pick(Fork(Kind.LOCAL, "loss", self._family(by)), words)), frame
        )
        if self.examples and scope.reading.pick(
            Fork(Kind.LOCAL, "summed loss", self._family(by)),
            [False, True][: 1 + (self._family(by) in self.outline.definitions)],
        ):
            examples = self.examples
            return replace(value, at=lambda *at: value.at(*at) * Size(examples.size))
        return value

    def _differential(self, body: Node, frame: Frame) -> Array:
        """d(…): its change when each name that has a d of its own somewhere changes by an arbitrary amount."""
        scope, value = self.scope, self.lower(body, frame)
        moving = [
            scope.variables[key]
            for key in sorted(self.outline.moving & self._reached(body))
            if key in scope.variables and not scope.variables[key].line
        ]
        changes = [
            (each, axes, scope.stand_in(f"d{each.name}", axes))
            for each in moving
            for axes in [(*each.shape, *each.hidden.values())]
        ]

        def at(*places: Subscript) -> Expr:
            above = value.at(*places)
            return Add(
                *(
                    scope.summed(over, lambda *i, v=each, d=change: Partial(above, Entry(v.quantity, i)) * d(*i))
                    for each, over, change in changes
                )
            )

        return Array(value.shape, at, value.lie)

    def _variable(self, by: Node | None, body: Node) -> Node:
        """What a derivative is taken by. Where that is left unsaid, any of the likely names."""
        if by is not None:
            return ungrouped(by)
        names, key = self.outline.names, self._family(body)
        found = self.definition(key) if isinstance(key, str) else None
        given = body.arguments if isinstance(body, Call) else (found.head.parameters or ()) if found else ()
        named = [by for part in self.statement.nodes if isinstance(part, Derivative) for by in part.by if by]
        below = [
            s
            for part in (body, found.body.node if found else None)
            for s in names.symbols(part)
            if not names.is_function(s) and s.letter != "e"
        ]
        below.sort(
            key=lambda s: (
                names.name(s).family not in self.outline.variables,
                s.letter not in ("w", r"\theta", r"\beta", "z", "x"),
            )
        )
        options = [*given] or [
            *named,
            *(replace(s, below=(), above=()) if names.name(s).places or names.name(s).example else s for s in below),
        ]
        if not options:
            raise Unreadable("a derivative does not say what it is taken by")
        return self.scope.reading.pick(Fork(Kind.LOCAL, "variable"), list(dict.fromkeys(options))[:4])

    def _family(self, node: Node) -> object:
        node = node.base if isinstance(node, Postfix) else node
        symbol = node.function if isinstance(node, Call) else node
        return self.key(symbol) if isinstance(symbol, Symbol) else node

    def _by(self, value: Array, body: Node, by: Node, frame: Frame, sign: str) -> Array:
        scope, is_turned = self.scope, isinstance(by, Postfix) and by.sign == "T"
        by = ungrouped(by.base) if isinstance(by, Postfix) and is_turned else by
        before = set(scope.variables)
        variable = self.lower(by, frame)
        key = self._family(by)
        key = self.outline.declared.views.get(key, key) if isinstance(key, str) and key not in scope.variables else key
        is_inlined = isinstance(by, Call) and not all(
            isinstance(part, Symbol) and not self.outline.names.name(part).places for part in by.arguments
        )
        if key not in scope.variables or is_inlined or key in frame.arguments:
            return self._by_expression(value, variable, by, body, frame)
        assert isinstance(key, str)
        is_new = key not in before
        target, held = scope.variables[key], self._held(body, key, sign)
        if self.apart.get(key, key) not in self._reached(body) and (is_new or isinstance(body, Symbol | Call)):
            self.unrelated.append(f"{self._spelled(body)} does not depend on {key}, by the definitions that were found")
        variable = transposed(variable) if is_turned and variable.rank == 2 else variable

        def at(*places: Subscript) -> Expr:
            above, below = value.at(*places[: value.rank]), variable.at(*places[value.rank :])
            above = above if held is None else self._unfolded(above, held, target)
            if isinstance(below, Entry):
                scope.guards.append(Mul(*map(Inside, below.at, below.quantity.shape)))
            return with_entries(
                below, [target.quantity], lambda entry: Partial(above, entry, held is not None), free(above)
            )

        return Array(value.shape + variable.shape, at)

    def _spelled(self, body: Node) -> str:
        return key if isinstance(key := self._family(body), str) else "what is differentiated"

    def _reached(self, body: Node) -> set[str]:
        """Every name that a formula rests on."""
        names, place = self.outline.names, self.statement.place
        keys = {self.outline.key(symbol) for symbol in names.symbols(body)} | {
            self.outline.key(c.function, c.arguments) for c in body.walk() if isinstance(c, Call)
        }
        pending, views = list(keys), self.outline.declared.views
        while pending:
            key = pending.pop()
            new = {*self.outline.inputs(key, place), *self.scope.outputs.get(key, ()), views.get(key, key)} - keys
            keys |= new
            pending += new
        return keys

    def _held(self, body: Node, key: str, sign: str) -> set[str] | None:
        """In a link of a chain rule, the other routes from the variable, which the document treats by themselves."""
        own, place = self._family(body), self.statement.place
        if not isinstance(own, str) or self.scope.defining or own not in self.outline.definitions:
            return None
        between = {
            name
            for name in self.outline.inputs(own, place) & self.outline.variables.keys()
            if key in self.outline.inputs(name, place)
        }
        between -= {key} - self.outline.inputs(key, place)
        if not between - {own} and own not in self.outline.inputs(own, place):
            return None
        words = f"In the derivative of {own} by {key}, {' and '.join(sorted(between))} stay fixed."
        is_link = (
            sum(isinstance(part, Derivative) for part in self.statement.nodes) > 2
            and (first := self.statement.sides[0].node) is not None
            and isinstance(first, Derivative)
            and self._family(first.body or first) != own
        )
        options = {False: "", True: words}
        is_direct = self.scope.reading.pick(
            Fork(Kind.LOCAL, "direct", (own, key, sign)),
            dict(reversed(options.items())) if is_link and key in self.outline.definitions[own][0].uses else options,
        )
        return between if is_direct else None

    def _unfolded(self, expr: Expr, held: set[str], target: Variable) -> Expr:
        """With each definition written in, but those held fixed and the variable's own."""

        def opened(entry: Entry) -> Expr:
            line = self.scope.variables[entry.quantity.name].line
            return entry_of(line(*axes(entry.quantity.shape)), entry) if line else entry

        expr = opened(expr) if isinstance(expr, Entry) else expr
        for _ in self.scope.variables:
            moving = [q for q in mentions(expr) if q.role == "defined" and q.name not in {*held, target.name}]
            expr = with_entries(expr, moving, opened)
        return expr

    def _by_expression(self, value: Array, variable: Array, by: Node, body: Node, frame: Frame) -> Array:
        """∂f/∂g = (∂f/∂v) / (∂g/∂v), for a name v through which f moves only as g does."""
        names = self.outline.names
        inner = [s for s in names.symbols(by) if not names.is_function(s) or s.letter in names.uncalled]
        inner = [s for s in inner if s.letter != "e" and not (isinstance(by, Call) and s is by.function)]
        if variable.rank or not inner:
            raise Unreadable("a derivative is taken by an array that has no name. Give it one")
        inner.sort(key=lambda s: not (names.name(s).places or names.name(s).example))
        route = self.lower(self.scope.reading.pick(Fork(Kind.LOCAL, "route", by), list(dict.fromkeys(inner))), frame)
        if len(inner) > 1:
            self.scope.guesses.append("a derivative is taken by a formula. Give that formula a name")

        def at(*places: Subscript) -> Expr:
            entry = route.at(*[0] * route.rank)
            if not isinstance(entry, Entry):
                raise Unreadable("a derivative is taken by something that is not a variable")
            return Partial(value.at(*places), entry) / Partial(variable.at(), entry)

        return Array(value.shape, at)

    def _is_loss(self, symbol: Symbol) -> bool:
        key = self.outline.key(symbol)
        return (
            symbol.letter in LOSSES
            and key not in self.outline.definitions
            and key not in {*self.outline.variables, *self.outline.borrowed}
            and key not in self.outline.declared.sizes - {"L"}
        )

    def loss(self, symbol: Symbol, frame: Frame) -> Array:
        """A loss that has no formula is any function of the last things that are computed."""
        scope, key, _place = self.scope, self.outline.key(symbol), self.statement.place
        places = self.outline.names.name(symbol).places
        if key not in scope.variables:
            outputs = self.outline.outputs(self.statement)
            scope.outputs[key] = outputs
            if not outputs:
                raise Unreadable(f"{key} is not defined. Define it with a formula")
            scope.reading.assume(f"{key} is any function of {' and '.join(outputs)}.")
            parts = [self.variable(name, 0, None) for name in outputs]
            if places and not all(part.shape for part in parts):
                raise Unreadable(f"{key} is not defined. Define it with a formula")
            shape = (parts[0].shape[0],) if places else ()
            weights = [scope.stand_in(f"{key}:{part.name}", (*part.shape, *part.hidden.values())) for part in parts]

            def line(*at: Subscript) -> Expr:
                score = S.Zero
                for part, weight in zip(parts, weights, strict=True):
                    over = (*part.shape, *part.hidden.values())[len(at) :]
                    score += scope.summed(over, lambda *i, p=part, w=weight: w(*at, *i) * Entry(p.quantity, (*at, *i)))
                return score + score**2 / 8

            scope.add(Variable(key, shape, line=line, is_stand_in=True))
        return self.picked(self.array(scope.variables[key], frame), places, frame)


def str_of(place: Node | None) -> str:
    if not isinstance(place, Symbol):
        raise Unreadable("an argument's subscript is not a plain letter")
    return place.letter


def _unplaced(function: Symbol, names: Names) -> tuple[tuple[Node, ...], ...]:
    return () if names.name(function).places else function.below
