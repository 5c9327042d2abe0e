"""Models that reach every array operation, and the exported modules as plain functions of NumPy arrays."""

import types
from functools import partial

import numpy as np

import symderive
from symderive.codegen.export import WRITERS

SHARED = [
    *("batch_norm", "causal_attention", "cnn", "conv1d", "conv2d", "gaussian"),
    *("gpt", "lstm", "multiclass_hinge", "rms_norm", "rnn", "skip_gram"),
]

OWN = {
    "strided_convolution": """
        x: Input[C, T]; K: Param[O, C, 3]; U: Size = (T + 1) // 2
        out[o, t: U] = sum(K[o, c, s] * x[c, 2*t + s - 1] for c in C for s in 3)""",
    "dilated_causal_convolution": """
        x: Input[T, C]; K: Param[S, C]
        out[t: T, c] = tanh(sum(K[s, c] * x[t - 2*s, c] for s in S))""",
    "overlapping_pool": """
        R: Size = 7; x: Input[R, R]; g: Param; Q: Size = R // 2
        out[i: Q, j: Q] = g * logsumexp(x[2*i + m, 2*j + n] for m in 3 for n in 3)""",
    "function_of_a_window": """
        x: Input[T]; K: Param[S]
        out[t: T] = sum(exp(K[s] * x[t + s - 1]) for s in S)""",
    "reversal_and_diagonal": """
        x: Input[T, T]; w: Param[T]
        out[t] = x[t, t] * w[T - 1 - t] + x[0, t] * x[T - 1, T - 1] + w[t + 1]""",
    "relative_positions": """
        x: Input[T, D]; r: Param[S]; m: Param
        s[i, j] = where(j <= i, x[i] @ x[j] + r[i - j] + m * (j - i), -inf)
        out = softmax(s) @ x""",
    "running_sum": """
        x: Input[T]; w: Param[T]
        out[t: T] = sum(w[s] * x[s]**2 for s in T if s <= t) * sum(exp(x[s]) for s in T if s >= t)""",
    "six_axes": """
        x: Input[A, 2, C, D, 2, 3]; W: Param[D, E, 2]
        u[a, b, c, e, k] = sum(x[a, b, c, d, j, k] * W[d, e, j] for d in D for j in 2)
        out = softmax(tanh(u))""",
    "axes_of_one": """
        x: Input[1, T]; W: Param[D, 1]; c: Param[1]
        out[d, t: T] = W[d, 0] * x[0, t - 1] + c[0]""",
    "two_steps_back": """
        x: Input[T, D]; a: Param[D]; W: Param[D, D]; h: State[T, D]
        for t in T:
            h[t] = tanh(a * h[t - 2] + W @ h[t - 1] + x[t] * x[t - 1])
        out = h""",
    "gated_unit_on_tokens": """
        w: Token[T, V]; y: OneHot[V]; E: Param[V, H]; W: Param[2, H, H]; h: State[T, H]
        for t in T:
            u[t] = sigmoid(W[0] @ h[t - 1] + E[w[t]])
            h[t] = u[t] * h[t - 1] + (1 - u[t]) * tanh(W[1] @ h[t - 1] + where(t > 0, E[w[t - 1]], 0))
        yhat = softmax(E @ h[T - 1])
        loss = -log(yhat[y])""",
    "a_matrix_for_each_token": """
        w: Token[T, V]; A: Param[V, H, H]; b: Param[H]; h: State[T, H]
        for t in T:
            h[t] = tanh(A[w[t]] @ h[t - 1] + b)
        loss = sum(h**2)""",
    "recurrence_without_data": """
        y: Real[T]; a: Param; c: Param; h: State[T]
        for t in T:
            h[t] = a * h[t - 1] + c
        loss = sum((h - y)**2)""",
    "transitions": """
        x: Input[T, K]; y: OneHot[T, K]; A: Param[K, K]
        loss = logsumexp(sum(x, axis=0)) - sum(x[t, y[t]] + A[y[t - 1], y[t]] for t in T if t > 0)""",
    "bag_of_tokens": """
        w: Token[T, V]; o: OneHot[V]; E: Param[V, D]; b: Param[V]
        v = mean(E[w[t]] for t in T)
        loss = softplus(-(E[o] @ v) - b[o]) + sum(softplus(E[j] @ v) for j in V if j != o)""",
    "shared_weights_and_a_penalty": """
        x: Input[D]; y: Real; L: Param[D, D]; m: Param[D]
        S = L @ L.T
        loss = ((x - m) @ S @ (x - m) - y)**2 + trace(S) + sum(m**2)""",
    "equal_gradients": """
        x: Input[D]; a: Param[D]; b: Param[D]; c: Param[D]
        out = x + a + b + c""",
}


def path_of(name, reference_dir, tmp_path):
    if name in SHARED:
        return reference_dir / "networks" / f"{name}.model"
    lines = [line.removeprefix(" " * 8).replace("; ", "\n") for line in OWN[name].splitlines()]
    (path := tmp_path / f"{name}.model").write_text("\n".join(lines), encoding="utf-8")
    return path


def exported(model, to):
    """The module, without the time that `export` takes to look for its limits."""
    module = types.ModuleType(f"exported_for_{to}")
    exec(WRITERS[to](symderive.compile(model)), vars(module))
    return module


def with_torch(function, values, moving, upstream):
    """The function's value, and the gradients of Σ upstream · value."""
    import torch

    tensors = {name: torch.tensor(value, requires_grad=name in moving) for name, value in values.items()}
    value = function(**tensors)
    given = torch.tensor(upstream)
    for _ in range(2):  # a second pass finds anything that the first overwrote
        gradients = torch.autograd.grad(value, [tensors[name] for name in moving], given, retain_graph=True)
    assert all(np.array_equal(tensors[name].detach(), array) for name, array in values.items())
    return value.detach().numpy(), {name: gradient.numpy() for name, gradient in zip(moving, gradients, strict=True)}


def with_jax(function, values, moving, upstream):
    import jax

    @partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})  # which compiles in half the time
    def run(chosen, upstream):
        value, pullback = jax.vjp(lambda arrays: function(**values | arrays), chosen)
        return value, pullback(upstream)[0]

    with jax.enable_x64():
        return jax.tree.map(np.asarray, run({name: values[name] for name in moving}, upstream))


def assert_same(found, expected):
    (value, gradients), (expected_value, expected_gradients) = found, expected
    np.testing.assert_allclose(value, expected_value, rtol=1e-10, atol=1e-10, strict=True)
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient, expected_gradients[name], 1e-10, 1e-10, err_msg=name, strict=True)
