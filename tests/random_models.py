"""Random well-shaped models, built from the whole language."""

import random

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
    rng = random.Random(seed)
    names, lines = dict(DECLARED), []

    def formula(shape, depth):
        if depth == 0 or rng.random() < 0.15:
            known = [name for name, own in names.items() if own == shape]
            known += [f"{name}.T" for name, own in names.items() if own == shape[::-1] and len(own) == 2]
            return rng.choice(known + known[-1:] * 2) if known else "(A @ A.T)"
        inner, part = rng.choice("DK"), rng.choice([shape, shape, shape[1:], ""])
        rules = [
            (rng.choice(UNARY), shape),
            (rng.choice(BINARY), shape, part),
            (rng.choice(BINARY), part, shape),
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
        template, *shapes = rng.choice(rules)
        return template.format(*(formula(each, depth - 1) for each in shapes))

    for place in range(rng.randint(1, 4)):
        shape = rng.choice(SHAPES)
        lines.append(f"h{place} = {formula(shape, rng.randint(1, 3))}")
        names[f"h{place}"] = shape
    return "\n".join([HEADER, *lines, f"loss = sum(sin(h{place})) + {formula('', 2)}\n"])
