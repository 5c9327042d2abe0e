import subprocess
import sys

NEW_ROW = '''
from sympy import Mul
from symderive.algebra import operators
from symderive.algebra.brackets import Delta
from symderive.algebra.sums import Operator, total


class Shares(Operator):
    """u_i / Σ u."""

    __slots__ = ()
    word, takes, keeps = "shares", 1, True

    def meaning(self):
        body, bound = self.opened()
        return self.body_at(*self.at) / total(body, *bound)

    def slope(self, *at):
        body, bound = self.opened(at)
        return (Mul(*map(Delta, self.at, at)) - self) / total(body, *bound)


operators.OPERATORS["shares"] = Shares

import symderive

model = symderive.parse("w: Param[K]\\ny: Real[K]\\np = shares(w)\\nloss = y @ p")
assert "shares" in symderive.derive(model).render("latex")
assert symderive.verify(model, claims="d_w = (y - y @ shares(w)) / sum(w)").verdict == "right"
loss, gradients = symderive.compile(model).loss_and_grad(w=[1.0, 3.0], y=[[4.0, 0.0]])
assert (loss, gradients["w"].tolist()) == (1.0, [0.75, -0.25])
'''


def test_a_new_operator_is_one_row():
    """In a process of its own, so that the language of the other tests stays as it is."""
    run = subprocess.run([sys.executable, "-c", NEW_ROW], capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (0, "")
