"""NumPy, with SciPy for the special functions."""

from symderive.codegen.backends import PYTHON, USUAL, Backend, python_loop

NUMPY = Backend(
    "numpy",
    {
        **PYTHON,
        **{name: f"np.{name}({{0}})" for name in USUAL},
        **{name: f"special.{name}({{0}})" for name in ("erf", "erfc", "erfcx", "ndtr", "digamma")},
        "atan": "np.arctan({0})",
        "lgamma": "special.gammaln({0})",
        "polygamma": "special.polygamma({0}, {1}).astype({dtype})",
        "maximum": "np.maximum({0}, {1})",
        "minimum": "np.minimum({0}, {1})",
        "where": "np.where({0}, {1}, {2})",
        "real": "{0}.astype({dtype})",
        "sum": "{0}.sum(axis={axis})",
        "sum of all": "{0}.sum()",
        "max": "{0}.max(axis={axis})",
        "max of all": "{0}.max()",
        "dots": "dots({0}, {1})",
        "log1p of a tail": "log1p_of_tail({0})",
        "gather of all": "entries({0}, {index})",
        "flip": "np.flip({0}, {axis})",
        "inv": "np.linalg.inv({0})",
        "det": "np.linalg.det({0})",
        "logdet": "np.linalg.slogdet({0}).logabsdet",
        # `@` keeps Python's lock while it makes a small result, however long the sum; `dot` lets threads run.
        "product over examples": "np.dot({0}, {1})",
        "transpose": "{0}.transpose({order})",
        "broadcast": "np.broadcast_to({0}, {shape})",
        "copy": "np.array({0})",
        "range": "np.arange({length})",
        "zeros": "np.zeros({shape}, {dtype})",
        "full": "np.full({shape}, {0}, {dtype})",
        "pad": "np.pad({0}, {widths})",
        "stack": "np.stack({0}, axis={axis})",
        "put": "put(np.copy({0}), {index}, {1})",
        "put_": "put({0}, {index}, {1})",
        "scatter add": "scatter_add({shape}, {index}, {0})",
        # Both sides of a choice are computed, and the one that is not taken may well be undefined.
        "quiet": '@np.errstate(all="ignore")',
    },
    (
        {"math": "import math", "": "from typing import Any"},
        {"": "import numpy as np\nfrom numpy.typing import ArrayLike, NDArray", "special": "from scipy import special"},
        {"": "Array = NDArray[Any]"},
    ),
    python_loop,
    examples_innermost=True,
)
