"""Seeded data for the benchmarks."""

import numpy as np

Table = tuple[np.ndarray, np.ndarray]


def targets(model: str, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw from the model at these scores (N × K)."""
    if model == "softmax":
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    z = scores[:, 0]
    if model == "logistic":
        return (z + rng.logistic(size=len(z)) > 0).astype(float)
    if model == "poisson":
        return rng.poisson(np.exp(z / 3)).astype(float)
    return z + rng.normal(size=len(z))


def scores(X: np.ndarray, K: int, rng: np.random.Generator) -> np.ndarray:
    """Scores with a standard deviation of about 2, for columns of unit size."""
    return X @ rng.normal(size=(X.shape[1], K)) * (2 / np.sqrt(X.shape[1]))


def plain(model: str, N: int, D: int, K: int = 1) -> Table:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, D))
    return X, targets(model, scores(X, K, rng), rng)


def badly_conditioned(model: str, N: int, D: int, K: int = 1) -> Table:
    """Neighbouring columns have correlation 0.9, and the columns' units span four powers of ten."""
    rng = np.random.default_rng(1)
    lags = abs(np.subtract.outer(np.arange(D), np.arange(D)))
    X = rng.normal(size=(N, D)) @ np.linalg.cholesky(0.9**lags).T
    y = targets(model, scores(X, K, rng), rng)
    return (X + rng.normal(size=D)) * np.logspace(-2, 2, D), y


def many_classes(N: int, D: int, K: int) -> Table:
    """Plain data in which every class has a row."""
    X, y = plain("softmax", N, D, K)
    y[:K] = np.arange(K)
    return X, y


def rare_class(N: int, D: int, K: int) -> Table:
    """The last class has 0.05% of the rows."""
    X, y = plain("softmax", N, D, K - 1)
    rng = np.random.default_rng(2)
    y[np.argsort(X[:, 0] + rng.gumbel(size=N))[-N // 2000 :]] = K - 1
    return X, y


def rare_columns(N: int, D: int) -> Table:
    """Half of the columns are indicators, each set in about 25 to 250 rows of a million."""
    rng = np.random.default_rng(3)
    X = rng.normal(size=(N, D))
    X[:, D // 2 :] = rng.random((N, D - D // 2)) < np.geomspace(2.5e-5, 2.5e-4, D - D // 2)
    z = scores(X, 1, rng) + X[:, D // 2 :] @ rng.normal(size=(D - D // 2, 1))
    return X, targets("logistic", z, rng)


def sorted_by_label(N: int, D: int, K: int) -> Table:
    X, y = plain("softmax", N, D, K)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def heavy_tails(N: int, D: int) -> Table:
    """Student's t with 2 degrees of freedom, which has no variance."""
    rng = np.random.default_rng(4)
    X = rng.standard_t(2, size=(N, D))
    return X, targets("logistic", scores(X, 1, rng) / 2, rng)


def images(N: int = 60_000, side: int = 28, K: int = 10) -> Table:
    """Like handwritten digits: smooth, mostly blank pictures in [0, 1], about nine in ten told apart by a line."""
    rng = np.random.default_rng(5)
    pixels = np.arange(side)
    blur = np.exp(-(np.subtract.outer(pixels, pixels) ** 2) / 4)
    blur /= np.linalg.norm(blur, axis=1, keepdims=True)
    y = rng.integers(K, size=N)
    ink = blur @ (rng.normal(size=(N, side, side)) + 0.22 * rng.normal(size=(K, side, side))[y]) @ blur.T
    edge = ((pixels - side / 2) / (side / 2)) ** 2
    return (ink - 1.5 * np.add.outer(edge, edge)).clip(0, 1).reshape(N, -1), y
