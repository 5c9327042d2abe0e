"""What solvers ask of a kernel, against autograd on the model's own text."""

import pickle

import autograd
import numpy as np
import pytest

import symderive
from tests import oracle

MODELS = ["logistic", "softmax", "mlp", "layer_norm"]


@pytest.mark.parametrize("weights", [None, np.array([0.5, 0.0, 2.0])], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", MODELS)
def test_weighted_sums_and_their_second_derivatives(name, weights):
    kernel = symderive.compile(name)
    sizes, params, data = oracle.point(kernel.model)
    direction = {name: np.cos(1 + 7 * value) for name, value in params.items()}

    def losses(params):
        return autograd.numpy.array(
            [oracle.run(kernel.model, sizes | dict(params.items()) | one)["loss"] for one in oracle.examples(data)]
        )

    def total(params):
        return autograd.numpy.sum(losses(params) * (1 if weights is None else weights))

    def slope(params):
        return sum(autograd.numpy.sum(part * direction[name]) for name, part in autograd.grad(total)(params).items())

    value, gradients = kernel.total(weights, **params, **data)
    each, by_example = kernel.each(**params, **data)
    product, hessian = (
        kernel.hessian_times(direction, weights, **params, **data),
        kernel.hessian(weights, **params, **data),
    )
    oracle.assert_close(value, total(params))
    oracle.assert_close(each, losses(params))
    expected, first, changes = (
        autograd.grad(total)(params),
        autograd.grad(lambda p: losses(p)[0])(params),
        autograd.grad(slope)(params),
    )
    for a in params:
        oracle.assert_close(gradients[a], expected[a])
        oracle.assert_close(by_example[a][0], first[a])
        oracle.assert_close(product[a], changes[a])
        oracle.assert_close(sum(np.tensordot(hessian[a][b], v, np.ndim(v)) for b, v in direction.items()), changes[a])


def test_a_hessian_vector_product_goes_through_a_recurrence():
    lines = "x: Input[T]; a: Param; h: State[T]\nfor t in T:\n    h[t] = a * h[t - 1] + x[t]\nloss = h[T - 1]"
    kernel, x = symderive.compile(symderive.parse(lines)), np.array([[5.0, 3.0, 1.0, 1.0]])
    # The loss is 5a³ + 3a² + a + 1.
    assert kernel.hessian_times({"a": 1.0}, None, a=2.0, x=x)["a"] == kernel.hessian(None, a=2.0, x=x)["a"]["a"] == 66


def test_a_kernel_pickles_after_it_has_run():
    kernel, values = symderive.compile("linear"), {"w": [1.0], "b": 0.0, "x": [[2.0]], "y": [0.0]}
    assert kernel.loss_and_grad(**values)[0] == pickle.loads(pickle.dumps(kernel)).loss_and_grad(**values)[0] == 2


def test_terms_of_the_data_alone_are_computed_once():
    kernel, y = symderive.compile("poisson"), np.array([0.0, 3.0])
    ((name, term),) = kernel.fixed_terms(y=y).items()
    oracle.assert_close(term, np.log([1, 6]))
    oracle.assert_close(kernel.losses(z=np.zeros(2), y=y), 1 + np.log([1, 6]))
    assert kernel.losses(z=np.zeros(2), y=y, **{name: np.array([10.0, 20.0])}).tolist() == [11, 21]
