"""Estimates of the Hessian, each with its inverse and its cost."""

from math import inf

import numpy as np

from symderive.codegen.blocks import sum_blocks
from symderive.training.optimisers import Array, Rows
from symderive.training.optimisers.minimise import Curvature, Inverse
from symderive.training.optimisers.objective import Function, Point
from symderive.training.optimisers.scores import Scores


def invert(hessian: Array, point: Point, penalty: Array | float = 0.0) -> Inverse:
    """v ↦ |H|⁻¹v, where |H| has the sizes of H's eigenvalues: a step that descends at a saddle too."""
    scale = abs(hessian).max(initial=0)
    if not scale < inf:
        return _uniform(point)
    # The damping bounds the step where the loss is nearly straight.
    ridge = 1e-14 * scale + 1e-200 + 0.03 * max(_level(point) - 10 * scale, 0)
    hessian.flat[:: len(hessian) + 1] += penalty + ridge
    try:
        root = _inverse_cholesky(hessian)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(hessian)
        root = (vectors / np.sqrt(abs(values) + ridge)).T
    return lambda vector: (root @ vector) @ root


def _inverse_cholesky(matrix: Array) -> Array:
    """L⁻¹ for matrix = LLᵀ, by halves, because NumPy has no triangular solve."""
    if len(matrix) <= 48:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    half = len(matrix) // 2
    root = np.zeros_like(matrix)
    root[:half, :half] = upper = _inverse_cholesky(matrix[:half, :half])
    below = matrix[half:, :half] @ upper.T
    root[half:, half:] = lower = _inverse_cholesky(matrix[half:, half:] - below @ below.T)
    root[half:, :half] = -lower @ (below @ upper)
    return root


def _level(point: Point) -> float:
    """The curvature of a parabola that would halve the objective, but at most that of ½θ²."""
    return min(float(point.gradient @ point.gradient) / abs(point.value), 1) if point.value else 1


def _uniform(point: Point) -> Inverse:
    level = _level(point) or 1
    return lambda vector: vector / level


def uniform(start: Point) -> Curvature:
    return Curvature(inf, lambda point: _uniform(start))


def differenced(function: Function, size: int) -> Curvature:
    """Forward differences of the derived gradient, for a model whose Hessian does not factor through a score."""

    def at(point: Point) -> Inverse:
        steps = 1e-7 * np.maximum(abs(point.theta), 1)
        rows = np.array([function(point.theta + step).gradient - point.gradient for step in np.diag(steps)])
        rows = rows.reshape(size, size) / steps[:, None]
        return invert((rows + rows.T) / 2, point)

    return Curvature(size, at)


def hessian(scores: Scores, evaluation: float) -> Curvature:
    """Σ weight · (QᵀCQ) ⊗ ffᵀ over the rows, for the derived curvature C at the score."""
    Q, (K, rank) = scores.coordinates.Q, scores.coordinates.shape
    upper = np.nonzero(np.tri(K, dtype=bool))
    many = len(upper[0]) > 10

    def part(features: Array, z: Array, rows: Rows, weights: Array | float) -> Array:
        C = scores.loss.curvature(z, rows)
        pairs = ((Q.T @ (Q.T @ C).swapaxes(0, 1))[upper] * weights).astype(features.dtype, copy=False)
        if not many:
            return np.array([(features * pair) @ features.T for pair in pairs])
        # With many pairs of scores, it pays to form each product of two features once.
        blocks = np.empty((len(pairs), rank, rank))
        for i in range(rank):
            blocks[:, i, i:] = blocks[:, i:, i] = np.dot(pairs, (features[i] * features[i:]).T)
        return blocks

    def at(point: Point) -> Inverse:
        H = np.empty((K, rank, K, rank))
        blocks = scores.over_blocks(sum_blocks, point.theta, part, 2 * len(Q) ** 2)
        H[upper[0], :, upper[1]] = H[upper[1], :, upper[0]] = blocks
        return invert(H.reshape(K * rank, K * rank), point, scores.penalty)

    products = len(upper[0]) * rank * (rank + 10) * (0.6 if many else 1) * (0.6 if scores.sample else 1)
    return Curvature(1 + (len(scores) * (products + 30 * len(Q) ** 2) + (K * rank) ** 3) / evaluation, at)


def factored(scores: Scores, evaluation: float) -> Curvature:
    """mean(diag C) ⊗ mean(ffᵀ): rough, but cheap for any number of weights."""
    Q, shape, penalty = scores.coordinates.Q, scores.coordinates.shape, scores.coordinates.penalty

    def part(features: Array, z: Array, rows: Rows, weights: Array | float) -> Array:
        return np.diag(scores.loss.curvature_diagonal(z, rows) @ np.broadcast_to(weights, z.shape[1]))

    def at(point: Point) -> Inverse:
        mean = Q.T @ scores.over_blocks(sum_blocks, point.theta, part, 4 * len(Q)) @ Q
        if not 1e-200 < abs(mean).max() < inf:
            return _uniform(point)
        values, vectors = np.linalg.eigh(mean)
        values = abs(values) + 1e-12 * abs(values).max()
        diagonal = np.outer(values, 1 - penalty) + penalty
        return lambda vector: (vectors @ (vectors.T @ vector.reshape(shape) / diagonal)).ravel()

    return Curvature(10 + 10 * len(Q) ** 3 / evaluation, at)


def evaluation_cost(rows: int, scores: int, rank: int) -> float:
    """The time of one loss and gradient, in multiply-adds of a matrix product. Counted, so that runs repeat."""
    return 2e6 + rows * (rank * (12 + 3 * scores) + 150 * scores)
