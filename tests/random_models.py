"""Random well-shaped models: `random_model` on whole arrays, and `random_program` from the whole language."""

import random
import re

HEADER = """\
x: Input[D]
y: OneHot[K]
t: Real
u: Param[D]
v: Param[K]
A: Param[K, D]
B: Param[D, D]
s: Param
c: Const = 1.5
"""
DECLARED = {"x": "D", "y": "K", "t": "", "u": "D", "v": "K", "A": "KD", "B": "DD", "s": "", "c": ""}
SHAPES = ["", "D", "K", "KD", "DK", "DD", "KK"]  # one letter an axis

UNARY = [
    *(f"{name}({{}})" for name in ["tanh", "sigmoid", "softplus", "sin", "cos", "erf", "relu", "abs"]),
    *[
        "exp(sin({}))",
        "expm1(tanh({}))",
        "log(2 + cos({}))",
        "log1p(({})**2)",
        "sqrt(1 + ({})**2)",
        "({})**2",
    ],
    *[
        "lgamma(1 + sigmoid({}))",
        "digamma(2 + sin({}))",
        "sinh(sin({}))",
        "log(cosh({}))",
        "(-{})",
        "({} / D)",
    ],
    *["(1 / (1 + exp(-{})))", "log(1 + exp({}))", "(1 - sigmoid({}))**c", "log(sigmoid({}))", "(0.3 * {})"],
]
BINARY = ["({} + {})", "({} - {})", "({} * {})", "({} / (2 + sin({})))", "maximum({}, 0.13 + {})"]


def random_model(seed):
    writer, lines = _Arrays(seed), []
    for place in range(writer.rng.randint(1, 4)):
        lines.append(writer.whole_line(f"h{place}"))
    return "\n".join([HEADER, *lines, f"loss = sum(sin(h{place})) + {writer.array('', 2)}\n"])


class _Arrays:
    unary, binary = UNARY, BINARY

    def __init__(self, seed):
        self.rng, self.names = random.Random(seed), dict(DECLARED)

    def whole_line(self, name):
        shape = self.rng.choice(SHAPES)
        line = f"{name} = {self.array(shape, self.rng.randint(1, 3))}"
        self.names[name] = shape
        return line

    def more_rules(self, shape):
        return []

    def array(self, shape, depth):
        rng = self.rng
        if depth == 0 or rng.random() < 0.15:
            known = [name for name, own in self.names.items() if own == shape]
            known += [f"{name}.T" for name, own in self.names.items() if own == shape[::-1] and len(own) == 2]
            return rng.choice(known + known[-1:] * 2) if known else "(A @ A.T)"
        inner, part = rng.choice("DK"), rng.choice([shape, shape, shape[1:], ""])
        rules = [
            (rng.choice(self.unary), shape),
            (rng.choice(self.binary), shape, part),
            (rng.choice(self.binary), part, shape),
        ]
        rules += [
            ("where({} > 0.11, {}, {})", part, shape, part),
            ("({} @ {})", shape[:1] + inner, inner + shape[1:]),
        ]
        reduction = rng.choice(["sum", "mean", "max", "logsumexp", "norm"])
        spread = "0.1 + " * (reduction == "norm")
        if not shape:
            rules += [
                (f"{reduction}({spread}{{}})", inner),
                ("trace({})", inner * 2),
                ("sum({})", rng.choice(SHAPES)),
            ]
            rules += [("logdet(3 * eye(D) + tanh({}) / D)", "DD")]
        elif len(shape) == 1:
            rules += [(f"{reduction}({spread}{{}}, axis=0)", inner + shape), ("diag({})", shape * 2)]
            rules += [(f"{reduction}({spread}{{}}, axis=1)", shape + inner), ("softmax({})", shape)]
            rules += [("log(softmax({}))", shape), (f"({{}} * ones({shape}))", "")]
        else:
            rules += [("outer({}, {})", *shape), ("softmax({})", shape), ("({}).T", shape[::-1])]
            rules += [(f"({{}} * {reduction}({spread}{{}}, axis=1, keepdims=True))", shape, shape[0] + inner)]
            if shape[0] == shape[1]:
                rules += [
                    ("diag({})", shape[0]),
                    (f"inv(3 * eye({shape[0]}) + tanh({{}}) / {shape[0]})", shape),
                ]
        rules += self.more_rules(shape)
        template, *shapes = rng.choice(rules)
        return template.format(*(self.array(each, depth - 1) for each in shapes))


# Each name's declaration, its axes, and what is asserted of it. U is T − 1, and Q is T // 2.
MORE = {
    "X": ("Input", "TD"),
    "labels": ("OneHot", "TK"),
    "w": ("Token", "TK"),
    "count": ("Count", ""),
    "hit": ("Binary", ""),
    "q": ("Probs", "K"),
    "F": ("Param", "3"),
    "R": ("Param", "TKD"),
    "g": ("Param", "", "g > 0"),
    "S": ("Param", "DD", "positive_definite(S)"),
    "M": ("Param", "KK", "symmetric(M)"),
    "cuts": ("Param", "K", "increasing(cuts)"),
}
# These overflow, underflow or cancel somewhere if they are computed as they are written.
DELICATE = [
    *(f"{name}({{}})" for name in ["atan", "ndtr", "erfc", "stop_gradient"]),
    *(f"log({u})" for u in ["softplus({})", "ndtr({})", "1 - sigmoid({})", "1 - tanh({})**2", "g + exp({})"]),
    *["log2(1 + exp({}))", "log10(sigmoid({}))", "tan(sin({}))", "lgamma(softplus({}))", "exp(-exp({}))"],
    *["log(1 - exp(-softplus({})))", "log(erfc({}))", "abs({})**c", "sigmoid({})**g", "minimum({}, 0.7)", "(g * {})"],
    *["hit * log(sigmoid({}))", "count * log(softplus({}))", "(lgamma(count + g) - lgamma(g) + {})"],
]
MIXED = [
    "logaddexp({}, {})",
    "log(sigmoid({}) + sigmoid({}))",
    "log(1 - sigmoid({}) * ndtr({}))",
    "log(exp(-({})**2) / g + exp(-abs({})))",
    "log(where(hit == 1, sigmoid({}), 1 - sigmoid({})))",
]


def random_program(seed):
    """A loss or a layer, with subscripts, masks, labels, functions and recurrences. Only what it uses is declared."""
    writer = _Subscripts(seed)
    rng, lines = writer.rng, []
    kinds = 4 * [writer.indexed_line] + 2 * [writer.whole_line] + [writer.function, writer.recurrence, writer.attention]
    for place in range(rng.randint(1, 3)):
        lines.append(rng.choice(kinds)(f"h{place}"))
    others = " + ".join(f"sum(h{n})" for n in range(place + 1))
    if rng.random() < 0.25:
        lines.append(f"out = h{place} + sum(x * u) * tanh({others})")
    else:
        lines.append(f"loss = {others} + sum(atan(h{place} + x @ u)) + {writer.entry({}, 2)}")
    used = set(re.findall(r"\w+", "\n".join(lines)))
    declared = [line for line in HEADER.splitlines() if line.partition(":")[0] in used | {"v"}]
    for name, (kind, axes, *facts) in MORE.items():
        if name in used or (name == "X" and not used.isdisjoint("TUQ")):
            declared += [f"{name}: {kind}" + f"[{', '.join(axes)}]" * bool(axes), *(f"assert {fact}" for fact in facts)]
    declared += [size for size in ("U: Size = T - 1", "Q: Size = T // 2") if size[0] in used]
    return "\n".join([*declared, *lines, ""])


class _Subscripts(_Arrays):
    unary, binary = UNARY + DELICATE, 2 * BINARY + MIXED

    def __init__(self, seed):
        super().__init__(seed)
        self.names |= {name: axes for name, (kind, axes, *_) in MORE.items() if kind not in ("Token", "OneHot")}

    def more_rules(self, shape):
        if not shape:
            return [("log(det(S)) * {}", ""), ("det(eye(D) + {} / 9)", "DD"), ("log(y @ softmax({}))", "K")]
        return [("log_softmax({})", shape), ("log(1 - softmax({}))", shape)]

    def indexed_line(self, name):
        shape = "".join(self.rng.choices("DKTTUQ3", k=self.rng.choice([1, 1, 2, 2, 3])))
        letters = dict(zip("ijk", shape, strict=False))
        left = ", ".join(f"{letter}: {size}" for letter, size in letters.items())
        line = f"{name}[{left}] = {self.entry(letters, self.rng.randint(1, 3))}"
        self.names[name] = shape
        return line

    def function(self, name):
        unary, binary, shape = self.rng.choice(self.unary), self.rng.choice(self.binary), self.rng.choice("DK")
        body = f"def {name}_of(a, b):\n    e = {unary.format('a')}\n    return {binary.format('e', 'mean(b)')}"
        line = f"{name} = {name}_of({name}_of({self.array(shape, 1)}, u), {self.array(shape, 1)})"
        self.names[name] = shape
        return f"{body}\n{line}"

    def recurrence(self, name):
        rng, size = self.rng, self.rng.choice("DK")
        past = rng.choice(
            [f"{name}[n - 1, i]", f"{name}[n - 1] @ {'B' if size == 'D' else 'M'}[i]", f"{name}[n - 2, i - 1]"]
        )
        mixed = rng.choice(self.binary).format(past, self.entry({"n": "T", "i": size}, 1))
        state = f"tanh({rng.choice(self.unary).format(f'{name}_in[n]')})" + rng.choice(["", f" + s * {name}[n - 1]"])
        self.names[name] = "T" + size
        return f"{name}: State[T, {size}]\nfor n in T:\n    {name}_in[n, i: {size}] = {mixed}\n    {name}[n] = {state}"

    def attention(self, name):
        mask, logit = self.rng.choice(["j <= i", "j >= i - 1", "j != i"]), self.entry({"i": "T", "j": "T"}, 2)
        weights = f"{name}_s[i: T, j: T] = where({mask}, {logit}, -inf)\n{name}_p = softmax({name}_s)"
        uses = {f"{name}_p @ X": "TD", f"sum({name}_p * log({name}_p), axis=1)": "T", f"logsumexp({name}_s)": "T"}
        use = self.rng.choice(list(uses))
        self.names[name] = uses[use]
        return f"{weights}\n{name} = {use}"

    def subscript(self, size, letters):
        rng = self.rng
        own = [letter for letter, axis in letters.items() if axis == size]
        options = ["0", f"{size} - 1", *own * 8]
        for i, j in [rng.choices(list(letters), k=2)] if letters else ():
            options += [f"{i} + 1", f"{i} - 1", f"2 * {i} + 1", f"{i} + {j} - 1", f"2 * {i} + {j}", f"{size} - 1 - {i}"]
        if size == "K":
            options += [
                "y",
                *(f"{name}[{n}]" for n, axis in letters.items() if axis == "T" for name in ["w", "labels"] * 2),
            ]
        return rng.choice(options)

    def entry(self, letters, depth):
        """A scalar formula, in these indices and their sizes."""
        rng = self.rng
        if depth == 0 or rng.random() < 0.15:
            name = rng.choice([name for name in self.names if name != "y"] + list(self.names)[-1:] * 4)
            at = ", ".join(self.subscript(size, letters) for size in self.names[name])
            return f"{name}[{at}]" if at else name
        new, size = next(letter for letter in "mopr" if letter not in letters), rng.choice("DKT3")
        inner, i, j = letters | {new: size}, *rng.choices([*letters] or ["1"], k=2)
        test = rng.choice(["", "", *[f" if {new} <= {i}"] * bool(letters), *[f" if {new} != y"] * (size == "K")])
        reduction = rng.choice(["sum", "sum", "max", "logsumexp", *["mean"] * (not test)])
        rules = 2 * [
            (rng.choice(self.unary), letters),
            (rng.choice(self.binary), letters, letters),
            (
                f"{reduction}({{}} + {'X[m, 0]'.replace('m', new) if size == 'T' else 's'} for {new} in {size}{test})",
                inner,
            ),
            (f"sum({{}} * {{}} for {new} in {size})", inner, inner),
        ]
        rules += [
            ("where({} > 0.11, {}, {})", letters, letters, letters),
            (f"(A[{self.subscript('K', letters)}] @ X[{self.subscript('T', letters)}] * {{}})", letters),
            (f"log(sum(exp({{}}) for {new} in {size}{test}))", inner),
        ]
        if letters:
            rules += [(f"where({i} <= {j} - 1, {{}}, {{}})", letters, letters), (f"({{}} * ({i} - 2 * {j}))", letters)]
        template, *parts = rng.choice(rules)
        return template.format(*(self.entry(each, depth - 1) for each in parts))
