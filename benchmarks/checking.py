"""Checking a hand-written gradient, and how a derivation grows with depth."""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import torch

import symderive
from benchmarks.measure import Row, best_time, race


def gradcheck() -> Iterator[Row]:
    """Softmax regression on 784 inputs and 10 classes."""
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(32, 784)), rng.integers(10, size=32)
    params = {"W": rng.normal(size=(784, 10)) / 28, "b": rng.normal(size=10)}

    def probabilities(W: np.ndarray, b: np.ndarray) -> np.ndarray:
        powers = np.exp(X @ W + b)
        return powers / powers.sum(axis=1, keepdims=True)

    def loss(W: np.ndarray, b: np.ndarray) -> float:
        return -np.log(probabilities(W, b)[np.arange(32), labels]).mean()

    def grad(W: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
        error = (probabilities(W, b) - np.eye(10)[labels]) / 32
        return {"W": X.T @ error, "b": error.sum(axis=0)}

    inputs, targets = torch.tensor(X), torch.tensor(labels)
    tensors = tuple(torch.tensor(value, requires_grad=True) for value in params.values())

    def peer() -> None:
        torch.autograd.gradcheck(lambda W, b: torch.nn.functional.cross_entropy(inputs @ W + b, targets), tensors)

    ours = best_time(lambda: symderive.assert_gradient(loss, grad, params))
    yield race("`check_gradient`, 7,850 parameters", ours, "`torch.autograd.gradcheck`", best_time(peer), 10)


def _derive_network(layers: int) -> float:
    """The seconds that `derive` takes in a new process, where nothing is remembered, without its imports."""
    lines = ["h0: Input[H0]", "y: OneHot[K]"]
    for n in range(1, layers + 1):
        size, activation = ("K", "softmax") if n == layers else (f"H{n}", "tanh")
        lines += [f"W{n}: Param[{size}, H{n - 1}]", f"b{n}: Param[{size}]"]
        lines += [f"a{n} = W{n} @ h{n - 1} + b{n}", f"h{n} = {activation}(a{n})"]
    text = "\n".join([*lines, f"loss = -sum(y * log(h{layers}))"])
    script = (
        "import sys, time; from symderive import derive, parse; model = parse(sys.argv[1]); "
        "start = time.perf_counter(); derive(model).render(); print(time.perf_counter() - start)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", script, text])) for _ in range(3))


def depth() -> Iterator[Row]:
    """Ten times the layers may take twelve times as long."""
    yield race("`derive`, a network of 20 layers", _derive_network(20), "2 layers", _derive_network(2), 0.083)


BENCHMARKS = {"gradcheck": gradcheck, "depth": depth}
