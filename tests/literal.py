"""A model's text, run as it is written on mpmath's numbers or on floats. It imports nothing from the package.

Gradients are differences. A product with 0 is 0, and what has no real value is NaN.
"""

import ast
import itertools
import operator
import random

import mpmath
import numpy as np
from scipy import special

mp = mpmath.mp.clone()
LONGEST = 1100  # bits before the point, in the argument of a function that would otherwise take for ever


def _real(function):
    def call(*args):
        if any(mp.isnan(u) for u in args):
            return mp.nan
        try:
            result = function(*map(mp.mpf, args))
        except (ZeroDivisionError, ValueError, OverflowError):
            return mp.nan
        return mp.nan if isinstance(result, mp.mpc) else mp.mpf(result)

    return call


def _bounded(function, low=mp.nan, high=mp.nan, bits=LONGEST):
    """Far out, the function has reached these limits."""
    return lambda u: function(u) if mp.isfinite(u) and mp.mag(u) < bits else low if u < 0 else high


def _lgamma(u):
    with mp.workdps(mp.dps if abs(u) > 1e6 else min(mp.dps, 120)):  # more digits take seconds to set up
        return mp.re(mp.loggamma(u))


_exp = _bounded(mp.exp, 0, mp.inf)
_erfc = _bounded(mp.erfc, 2, 0, bits=400)
EXACT = {
    **{name: getattr(mp, name) for name in ["log", "log1p", "log10", "sqrt", "atan", "sign", "digamma"]},
    **{name: _bounded(getattr(mp, name)) for name in ["sin", "cos", "tan", "sinh", "cosh"]},
    "exp": _exp,
    "expm1": _bounded(mp.expm1, -1, mp.inf),
    "tanh": _bounded(mp.tanh, -1, 1, bits=20),
    "erf": _bounded(mp.erf, -1, 1, bits=20),
    "erfc": _erfc,
    "erfcx": lambda u: _exp(u**2) * _erfc(u),
    "ndtr": lambda u: _erfc(-u / mp.sqrt(2)) / 2,
    "log2": lambda u: mp.log(u, 2),
    "lgamma": _lgamma,
    "polygamma": lambda n, u: mp.psi(int(n), u),
    "sigmoid": lambda u: 1 / (1 + _exp(-u)),
    "softplus": lambda u: max(u, 0) + mp.log1p(_exp(-abs(u))),
    "logaddexp": lambda a, b: mp.log(_exp(a) + _exp(b)),
    "relu": lambda u: max(u, 0),
    "abs": abs,
    "maximum": max,
    "minimum": min,
    "Add": operator.add,
    "Sub": operator.sub,
    "Div": lambda a, b: a / b if b else a * mp.inf,
    "Pow": lambda a, b: a**b if a or b >= 0 else mp.inf,
}
EXACT = {name: _real(function) for name, function in EXACT.items()} | {"Mult": lambda a, b: mp.mpf(a and b and a * b)}
FLOATS = {
    **{name: getattr(np, name, None) or getattr(special, name, None) for name in EXACT},
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "lgamma": special.gammaln,
    "sigmoid": special.expit,
    "softplus": lambda u: np.logaddexp(0, u),
    "relu": lambda u: np.maximum(u, 0),
}
WHOLE = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}
COMPARISONS = {"Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq", "NotEq": "ne"}
LABELS = ("OneHot", "Token")


class Literal:
    """One example of a model. `values` holds its sizes, and its arrays with labels one-hot."""

    def __init__(self, source):
        self.body = ast.parse(source).body
        declared = [line for line in self.body if isinstance(line, ast.AnnAssign)]
        self.kinds = {line.target.id: ast.unparse(line.annotation).partition("[")[0] for line in declared}
        self.axes = {line.target.id: _subscripts(line.annotation) for line in declared}
        self.is_layer = not any(
            isinstance(node, ast.Name) and node.id == "loss" for node in ast.walk(ast.parse(source))
        )

    def having(self, *kinds):
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def shapes(self, sizes):
        """Of every declared array, given the sizes that follow from no other."""
        run = _Run(self, FLOATS, float, dict(sizes))
        run.lines([line for line in self.body if isinstance(line, ast.AnnAssign)], run.scope)
        arrays = (name for name, kind in self.kinds.items() if kind not in ("Size", "Const", "State"))
        return {name: tuple(run.read(axis, run.scope) for axis in self.axes[name]) for name in arrays}

    def in_floats(self, values):
        """The output in float64, with whatever overflows on the way."""
        with np.errstate(all="ignore"):
            return np.array(_Run(self, FLOATS, np.float64, values).output(), float)

    def exact(self, values, directions, digits=60, noise=0):
        """The output, and its slopes from the left and from the right along each direction, which is {name: array}.

        With `noise`, every operation has that relative error, the same in each run.
        """
        with mp.workdps(digits + 60), np.errstate(all="ignore"):
            values = {name: v if isinstance(v, int) else _each(mp.mpf, v) for name, v in values.items()}
            base = _Run(self, EXACT, mp.mpf, values, noise=noise)
            here, step = base.output(), mp.mpf(10) ** -45

            def slope(direction, step):
                moved = {name: values[name] + _each(mp.mpf, way) * step for name, way in direction.items()}
                return (_Run(self, EXACT, mp.mpf, values | moved, base.held, noise).output() - here) / step

            slopes = [[slope(direction, side * step) for direction in directions] for side in (-1, 1)]
            return tuple(np.array(_each(float, found), float) for found in (here, *slopes))


def _each(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*(np.array(array, object) for array in arrays))


def _subscripts(node):
    return [] if not isinstance(node, ast.Subscript) else getattr(node.slice, "elts", [node.slice])


class _Run:
    def __init__(self, model, functions, number, values, held=None, noise=0):
        self.model, self.functions, self.number, self.noise = model, functions, number, noise
        self.scope = {"pi": number(mp.pi), "inf": number("inf"), **values}
        self.held, self.replayed, self.errors = [], iter(held or ()), random.Random(0)

    def output(self):
        self.lines(self.model.body, self.scope)
        return self.scope["out" if self.model.is_layer else "loss"]

    def lines(self, body, scope):
        for line in body:
            match line:
                case ast.AnnAssign(target=ast.Name(id=name)) if self.model.kinds[name] == "State":
                    scope[name] = self.zeros([self.read(axis, scope) for axis in self.model.axes[name]])
                case ast.AnnAssign(target=ast.Name(id=name), value=value) if value and name not in scope:
                    scope[name] = self.read(value, scope)
                case ast.FunctionDef():
                    scope[line.name] = line
                case ast.Return():
                    return self.read(line.value, scope)
                case ast.Assign(targets=[target]):
                    scope[getattr(target, "value", target).id] = self.table(_subscripts(target), line.value, scope)
                case ast.For():
                    for step, inner in itertools.product(range(self.read(line.iter, scope)), line.body):
                        name, axes = inner.targets[0].value.id, _subscripts(inner.targets[0])[1:]
                        row = self.table(axes, inner.value, scope | {line.target.id: step})
                        scope.setdefault(name, self.zeros([self.read(line.iter, scope), *np.shape(row)]))[step] = row
        return None

    def zeros(self, shape):
        return np.full(shape, self.number(0), object)

    def table(self, axes, formula, scope):
        if not axes:
            return self.read(formula, scope)
        letter = getattr(axes[0], "lower", axes[0]).id
        picks = (
            (node, place)
            for node in ast.walk(formula)
            for place, s in enumerate(_subscripts(node))
            if getattr(s, "id", "") == letter
        )
        size = (
            self.read(axes[0].upper, scope)
            if isinstance(axes[0], ast.Slice)
            else next(np.shape(scope[node.value.id])[place] for node, place in picks)
        )
        return np.array([self.table(axes[1:], formula, scope | {letter: n}) for n in range(size)], object)

    def apply(self, name, *arrays):
        function = self.functions[name]
        if not self.noise:
            return _each(lambda *args: function(*map(self.number, args)), *arrays)
        return _each(lambda *args: function(*args) * (1 + self.noise * mp.mpf(self.errors.uniform(-1, 1))), *arrays)

    def place(self, node, scope):
        """A subscript, or a side of a comparison. A label there is its class."""
        if isinstance(node, ast.Slice):
            return slice(None)
        value, root = self.read(node, scope), getattr(node, "value", node)
        return int(np.argmax(value)) if self.model.kinds.get(getattr(root, "id", "")) in LABELS else value

    def read(self, node, scope):
        match node:
            case ast.Constant(value=value):
                return value if isinstance(value, int) else self.number(repr(value))
            case ast.Name():
                return scope[node.id]
            case ast.UnaryOp():
                return -self.read(node.operand, scope)
            case ast.Attribute():
                return self.read(node.value, scope).T
            case ast.BinOp():
                left, right = self.read(node.left, scope), self.read(node.right, scope)
                if isinstance(left, int) and isinstance(right, int) and type(node.op) in WHOLE:
                    return WHOLE[type(node.op)](left, right)
                if isinstance(node.op, ast.MatMult):
                    left = left[..., None] if right.ndim == 2 else left
                    return np.sum(self.apply("Mult", left, right), -right.ndim)
                return self.apply(type(node.op).__name__, left, right)
            case ast.Compare(ops=[sign], comparators=[right]):
                read = self.read if isinstance(right, ast.Constant) else self.place
                sides = read(node.left, scope), read(right, scope)
                return _each(getattr(operator, COMPARISONS[type(sign).__name__]), *sides)
            case ast.Subscript():
                array, at = scope[node.value.id], [self.place(part, scope) for part in _subscripts(node)]
                if all(isinstance(n, slice) or 0 <= n < size for n, size in zip(at, array.shape, strict=False)):
                    return array[tuple(at)]
                return self.zeros(array.shape)[tuple(n if isinstance(n, slice) else 0 for n in at)]
            case ast.Call(func=ast.Name(id=name), args=[ast.GeneratorExp(elt=term, generators=loops)]):
                sizes = [self.read(getattr(loop.iter, "args", [loop.iter])[0], scope) for loop in loops]
                letters = [loop.target.id for loop in loops]
                scopes = (scope | dict(zip(letters, at, strict=True)) for at in itertools.product(*map(range, sizes)))
                kept = [s for s in scopes if all(self.read(test, s) for loop in loops for test in loop.ifs)]
                terms = [self.read(term, inner) for inner in kept] or [self.number(0 if name == "sum" else "-inf")]
                return self.reduced(name, np.array(terms, object), axis=0)
        options = {option.arg: ast.literal_eval(option.value) for option in node.keywords}
        return self.call(node.func.id, [self.read(arg, scope) for arg in node.args], options, scope)

    def call(self, name, args, options, scope):
        if isinstance(own := scope.get(name), ast.FunctionDef):
            return self.lines(
                own.body, self.scope | {a.arg: value for a, value in zip(own.args.args, args, strict=True)}
            )
        if name in self.functions:
            return self.apply(name, *args)
        u = np.array(args[0], object)
        match name:
            case "where":
                return _each(lambda condition, a, b: a if condition else b, *args)
            case "stop_gradient":
                self.held.append(next(self.replayed, args[0]))
                return self.held[-1]
            case "softmax" | "log_softmax":
                logs = self.apply("Sub", u, self.reduced("logsumexp", u, keepdims=True))
                return self.apply("exp", logs) if name == "softmax" else logs
            case "eye" | "ones":
                return _each(self.number, getattr(np, name)(args[0]))
            case "outer":
                return self.apply("Mult", u[:, None], args[1])
            case "diag" | "trace":
                return getattr(np, name)(u)
            case "det" | "logdet" | "inv":
                return self.of_matrix(name, u)
        return self.reduced(name, u, **options)

    def of_matrix(self, name, u):
        if self.functions is FLOATS:
            u = u.astype(float)
            return np.linalg.slogdet(u)[1] if name == "logdet" else getattr(np.linalg, name)(u)
        matrix = mp.matrix(u.tolist())
        if name == "inv":
            return np.array(mp.inverse(matrix).tolist(), object)
        return mp.det(matrix) if name == "det" else mp.log(abs(mp.det(matrix)))

    def reduced(self, name, u, **options):
        if name == "logsumexp":
            options = {"axis": -1} | options
            top = _each(lambda m: m if m > -np.inf else 0, np.max(u, axis=options["axis"], keepdims=True))
            logs = self.apply("log", np.sum(self.apply("exp", self.apply("Sub", u, top)), **options))
            return self.apply("Add", logs, np.reshape(top, np.shape(logs)))
        if name == "norm":
            return self.apply("sqrt", np.sum(self.apply("Mult", u, u), **options))
        total = np.max(u, **options) if name == "max" else np.sum(u, **options)
        return self.apply("Div", total, u.size // np.size(total)) if name == "mean" else total
