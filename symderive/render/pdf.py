"""A derivation as a PDF, through the user's own LaTeX."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path

from symderive.errors import SymderiveError
from symderive.render import latex
from symderive.story.records import Document


def typeset(document: Document) -> bytes:
    program = shutil.which("pdflatex")
    if program is None:
        raise SymderiveError(
            "a PDF needs pdflatex, which is not on the PATH; install LaTeX (TeX Live or MiKTeX), or write a .tex "
            "file, or write an .html file and print it from a browser"
        )
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "derivation.tex")
        source.write_text(latex.whole(document), encoding="utf-8")
        command = [program, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", source.name]
        run = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        if run.returncode:
            errors = [line for line in run.stdout.decode(errors="replace").splitlines() if line.startswith("!")]
            raise SymderiveError(f"pdflatex failed: {' '.join(errors[:1]) or f'exit status {run.returncode}'}")
        return source.with_suffix(".pdf").read_bytes()
