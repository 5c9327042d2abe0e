"""PyTorch."""

from symderive.codegen.backends import PYTHON, USUAL, Backend, python_loop

_ENTRYWISE = (*USUAL, "atan", "erf", "erfc", "lgamma", "digamma", "sigmoid", "relu")

TORCH = Backend(
    "torch",
    {
        **PYTHON,
        **{name: f"torch.{name}({{0}})" for name in _ENTRYWISE},
        **{f"{name}_": f"{{0}}.{name}_()" for name in _ENTRYWISE},
        "+_": "{0}.add_({1})",
        "-_": "{0}.sub_({1})",
        "*_": "{0}.mul_({1})",
        "/_": "{0}.div_({1})",
        "negative_": "{0}.neg_()",
        "erfcx": "torch.special.erfcx({0})",
        "polygamma": "polygamma({0}, {1})",
        # Beyond the threshold, softplus(u) = u to the last digit of a float64.
        "softplus": "torch.nn.functional.softplus({0}, threshold=37)",
        "maximum": "torch.maximum({0}, {1})",
        "minimum": "torch.minimum({0}, {1})",
        "maximum with a number": "{0}.clamp(min={1})",
        "minimum with a number": "{0}.clamp(max={1})",
        "where": "torch.where({0}, {1}, {2})",
        "real": "{0}.to({dtype})",
        "sum": "{0}.sum(dim={axis})",
        "sum of all": "{0}.sum()",
        "max": "{0}.amax(dim={axis})",
        "max of all": "{0}.amax()",
        "softmax": "torch.softmax({0}, dim={axis})",
        "log_softmax": "torch.log_softmax({0}, dim={axis})",
        "flip": "{0}.flip({axis})",
        "inv": "torch.linalg.inv_ex({0}).inverse",  # `inv` would wait for the device, to check the result
        "det": "torch.linalg.det({0})",
        "logdet": "torch.linalg.slogdet({0}).logabsdet",
        "transpose": "{0}.permute({order})",
        "broadcast": "{0}.expand({shape})",
        "copy": "{0}.clone()",
        "range": "torch.arange({length}, device={device})",
        "zeros": "torch.zeros({shape}, dtype={dtype}, device={device})",
        "full": "torch.full({shape}, {0}, dtype={dtype}, device={device})",
        "pad": "torch.nn.functional.pad({0}, {widths_from_last})",
        "stack": "torch.stack({0}, dim={axis})",
        "put": "{0}.index_put({index}, {1})",
        "put_": "{0}.index_put_({index}, {1})",
        "scatter add": "scatter_add({shape}, {index}, {0})",
    },
    ({name: f"import {name}" for name in ("contextlib", "functools", "math")}, {"": "import torch"}),
    python_loop,
    eager=True,
)
