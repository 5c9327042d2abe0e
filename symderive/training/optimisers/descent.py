"""Gradient descent and Adam: each is a pure update with explicit state, run for some epochs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from symderive.training.optimisers import TINIEST, Array
from symderive.training.optimisers.objective import Objective, Point

State: TypeAlias = tuple[int, Array | float, Array | float]  # steps taken, and two running means
AT_REST: State = (0, 0.0, 0.0)

# With no rate given: the first for whole passes and for mini-batches, and what a good epoch multiplies it by.
FIRST_RATE, FIRST_BATCH_RATE, GROWTH = 1.0, 0.1, 1.1
# An objective has exploded at this many times its start. A run of more epochs than the second number is long.
EXPLODED, LONG_RUN = 1e9, 20


class Update(Protocol):
    """Gives the direction d of θ ← θ − lr·d, and the next state."""

    def __call__(self, gradient: Array, state: State) -> tuple[Array, State]: ...


@dataclass(frozen=True)
class HeavyBall:
    """v ← momentum·v + g. With no momentum, this is plain gradient descent."""

    momentum: float

    def __call__(self, gradient: Array, state: State) -> tuple[Array, State]:
        velocity = self.momentum * state[1] + gradient if self.momentum else gradient
        return velocity, (state[0] + 1, velocity, 0.0)


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba's update, with their defaults."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __call__(self, gradient: Array, state: State) -> tuple[Array, State]:
        t = state[0] + 1
        mean = self.beta1 * state[1] + (1 - self.beta1) * gradient
        square = self.beta2 * state[2] + (1 - self.beta2) * gradient**2
        return mean / (1 - self.beta1**t) / (np.sqrt(square / (1 - self.beta2**t)) + self.epsilon), (t, mean, square)


def descend(
    objective: Objective, point: Point, update: Update, lr: float | None, batch_size: int | None, seed: int
) -> Iterator[Point]:
    """Yield the point after each epoch.

    Without `lr`, an epoch that raises the objective is taken again from rest at half the rate, and one that
    lowers it earns a tenth more. That needs no bound on the curvature, which Poisson's loss does not have.
    """
    N = len(objective.data)
    shuffle = np.random.default_rng(seed).permutation if batch_size and batch_size < N else None

    def epoch(point: Point, state: State, rate: float) -> tuple[Point, State]:
        theta = point.theta
        for batch in np.split(shuffle(N), range(batch_size, N, batch_size)) if shuffle and batch_size else [None]:
            here = point if batch is None else objective(theta, batch)
            if not np.isfinite(here.value):
                return here, state
            direction, state = update(here.gradient, state)
            theta = theta - rate * direction
        return objective(theta), state

    state, rate = AT_REST, lr or (FIRST_BATCH_RATE if shuffle else FIRST_RATE)
    while True:
        following, state = epoch(point, state, rate)
        if lr is None:
            rate *= GROWTH
            while not (following.finite and following.value <= point.value):
                rate /= 2
                if rate < TINIEST or np.array_equal(following.theta, point.theta):
                    return
                following, state = epoch(point, AT_REST, rate)
        point = following
        yield point


def diverged(history: Sequence[float], finished: bool) -> bool:
    """Whether the objective has exploded, or has spent the second half of a long run far above its start."""
    first, last = history[0], history[-1]
    exploded = not last - first < EXPLODED * (1 + abs(first))
    return exploded or (finished and len(history) > LONG_RUN and min(history[len(history) // 2 :]) - first > abs(first))
