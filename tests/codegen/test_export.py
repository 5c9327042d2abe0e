import ast
import textwrap

import pytest

import symderive
from symderive.errors import SymderiveError


@pytest.mark.parametrize(("name", "modules"), [("softmax", {"numpy"}), ("poisson", {"numpy", "scipy"})])
def test_the_module_is_the_source_that_runs_and_needs_little_else(name, modules):
    source = symderive.export(name)
    assert textwrap.indent(textwrap.dedent(symderive.compile(name).block.code.body), "    ") in source
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", node.names[0].name).split(".")[0] for node in imports} == {"typing", *modules}
    assert "    d_z = " in source


def test_a_title_stays_text():
    title = "'''\"\"\"\\N{x} \\\nraise SystemExit\x0c\u2028raise SystemExit"
    model = symderive.parse(f'{title!r}\nw: Param  # coding: rot13 """\nloss = w**2')
    module = {}
    exec(symderive.export(model).encode(), module)
    assert module["loss_and_grad"](w=3) == (9, {"w": 6})


def test_exported_code_refuses_labels_out_of_range():
    module = {}
    exec(symderive.export("softmax"), module)
    with pytest.raises(ValueError, match="from 0 to 1"):
        module["loss_and_grad"](W=[[1.0], [2.0]], b=[0, 0], x=[[1]], y=[2])


def test_an_unknown_target_is_refused():
    with pytest.raises(SymderiveError, match="numpy, torch, jax, xgboost, lightgbm"):
        symderive.export("softmax", "matlab")
