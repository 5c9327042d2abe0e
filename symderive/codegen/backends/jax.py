"""JAX."""

from collections.abc import Iterator

from symderive.codegen.backends import PYTHON, USUAL, Backend, LoopText


def _scan(loop: LoopText) -> Iterator[str]:
    step, state = loop.fresh("step"), loop.fresh("state")
    names, firsts, nexts = (", ".join(column) for column in zip(*loop.states, strict=True))
    histories, values = (", ".join(column) for column in zip(*loop.histories, strict=True))
    yield from ("", f"def {step}({state}, {loop.counter}):", f"    [{names}] = {state}")
    yield from (f"    {line}" for line in loop.body)
    yield from (f"    return [{nexts}], [{values}]", "", f"{state} = [{firsts}]")
    yield f"{state}, [{histories}] = {loop.spell('scan', step, state, loop.length, loop.backward)}"


JAX = Backend(
    "jax",
    {
        **PYTHON,
        **{name: f"jnp.{name}({{0}})" for name in USUAL},
        **{name: f"special.{name}({{0}})" for name in ("erf", "erfc", "erfcx", "ndtr", "digamma")},
        "atan": "jnp.arctan({0})",
        "lgamma": "special.gammaln({0})",
        "polygamma": "special.polygamma({0}, {1})",
        "sigmoid": "jax.nn.sigmoid({0})",
        "softplus": "jax.nn.softplus({0})",
        "maximum": "jnp.maximum({0}, {1})",
        "minimum": "jnp.minimum({0}, {1})",
        "where": "jnp.where({0}, {1}, {2})",
        "real": "{0}.astype({dtype})",
        "sum": "{0}.sum(axis={axis})",
        "sum of all": "{0}.sum()",
        "max": "{0}.max(axis={axis})",
        "max of all": "{0}.max()",
        "cumsum": "{0}.cumsum(axis={axis})",
        "cumsum backwards": "jax.lax.cumsum({0}, {axis}, reverse=True)",
        "flip": "jnp.flip({0}, {axis})",
        "inv": "jnp.linalg.inv({0})",
        "det": "jnp.linalg.det({0})",
        "logdet": "jnp.linalg.slogdet({0}).logabsdet",
        "transpose": "{0}.transpose({order})",
        "broadcast": "jnp.broadcast_to({0}, {shape})",
        "copy": "{0}",
        "range": "jnp.arange({length})",
        "zeros": "jnp.zeros({shape}, {dtype})",
        "full": "jnp.full({shape}, {0}, {dtype})",
        "pad": "jnp.pad({0}, {widths})",
        "stack": "jnp.stack({0}, axis={axis})",
        "gather": '{0}.at[{indices}].get(mode="fill")',  # NaN for a label that is out of range
        "put": "{0}.at[{indices}].set({1})",
        "scatter add": "jnp.zeros({shape}, {dtype}).at[{indices}].add({0})",
        "scan": "jax.lax.scan({0}, {1}, jnp.arange({2}), reverse={3})",
    },
    (
        {"functools": "import functools", "math": "import math"},
        {"": "import jax\nimport jax.numpy as jnp", "special": "from jax.scipy import special"},
    ),
    _scan,
)
