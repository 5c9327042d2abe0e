"""Judging a gradient by finite differences, in four ideas.

1. `noise`: measure how far values stray from a smooth curve, so that no tolerance is chosen.
2. `slopes`: along a line, find the left and right slope, each with an error band.
3. `probing`: the gradient must lie between them, unless its own values along the steps explain why not.
4. `survey`: choose the lines. `kinks` adds those on which a false subgradient shows.
"""
