"""A model with a layer for each of several scores, such as a mean and a scale, rewritten with one score."""

from __future__ import annotations

import ast
from collections import Counter

from symderive.calculus.layers import layers
from symderive.syntax.loading import parse
from symderive.syntax.model import Model
from symderive.syntax.source import syntax_tree


def joined(model: Model) -> Model | None:
    """`w @ x + b` and `v @ x + c` become `z[0]` and `z[1]`, if their parameters serve nothing else."""
    found = {layer: vector for expr in model.graph.values() for layer, _, vector in layers(expr)}
    heads = sorted((layer for layer in found if len(layer.weight.shape) == 1), key=lambda layer: layer.weight.order)
    tree = syntax_tree(model.source)
    uses = Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    own = {quantity.name for head in heads for quantity in (head.weight, head.bias) if quantity}
    if len(heads) < 2 or len({found[head] for head in heads}) > 1 or any(uses[name] > 1 for name in own):
        return None

    score, weights, vector = model.unused("z", "scores"), model.unused("W", "weights"), found[heads[0]]
    entries = _Entries(score, [head.weight.name for head in heads], own)
    opening = [f"{weights}: Param[{len(heads)}, {vector.shape[0]}]", f"{score} = {weights} @ {vector.name}"]
    lines: list[str] = []
    for statement in tree.body:
        if isinstance(statement, ast.AnnAssign) and ast.unparse(statement.target) in own:
            continue
        before, line = entries.replaced, ast.unparse(entries.visit(statement))
        lines += [*opening, line] if entries.replaced and not before else [line]
    return parse("\n".join(lines)) if entries.replaced == len(heads) else None


class _Entries(ast.NodeTransformer):
    """Writes an entry of the score for each product, and 0 for each bias, which the trees absorb."""

    def __init__(self, score: str, weights: list[str], parameters: set[str]) -> None:
        self.score, self.weights, self.parameters = score, weights, parameters
        self.replaced = 0

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        for name in map(ast.unparse, (node.left, node.right) if isinstance(node.op, ast.MatMult) else ()):
            if name in self.weights:
                self.replaced += 1
                return ast.Subscript(ast.Name(self.score), ast.Constant(self.weights.index(name)))
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(0) if node.id in self.parameters else node
