"""The pages in real LaTeX and a real browser, and the generated folder of derivations."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import symderive
from derivations import refresh
from symderive.errors import SymderiveError
from symderive.render import latex
from tests import oracle

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

TITLE = r"100% <script>alert(1)</script> & \input{x} $a_b^2$ #1 ~ [bold]`x` *γ* naïve 损失"
AWKWARD = symderive.parse(
    f"{TITLE!r}\nα_1: Param[D]; 損: Param; my_long_name: Input[D]; L = α_1 @ my_long_name; loss = L * 損"
)


def typeset(source, folder):
    """LaTeX's log, once the source has compiled."""
    (folder / "page.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "page.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert run.returncode == 0, run.stdout[-2000:]
    return run.stdout


def test_the_folder_of_derivations_is_fresh():
    files = {
        path.name: path.read_text(encoding="utf-8")
        for path in refresh.FOLDER.iterdir()
        if path.suffix in (".md", ".tex")
    }
    assert files == refresh.contents(), "run: python derivations/refresh.py"


@needs_latex
@pytest.mark.parametrize("page", refresh.PAGES)
def test_each_page_compiles_with_no_overfull_line(page, tmp_path):
    assert "Overfull" not in typeset((refresh.FOLDER / f"{page}.tex").read_text(encoding="utf-8"), tmp_path)


@needs_latex
def test_fragments_fit_a_plain_article(tmp_path):
    derivations = [*map(symderive.derive, [*oracle.MODEL_FILES, AWKWARD, "overview"])]
    derivations += [symderive.derive("focal", hessian=True), symderive.derive("mlp", expand={"D": 12, "K": 11, "H": 2})]
    body = "\n".join(derivation.render("latex") for derivation in derivations)
    source = rf"\documentclass{{article}}\usepackage{{amsmath,amssymb}}\begin{{document}}{body}\end{{document}}"
    assert re.findall(r"Overfull.*\n.*", typeset(source, tmp_path)) == []


@needs_latex
def test_a_pdf(tmp_path):
    symderive.derive(AWKWARD).save(tmp_path / "page.pdf")
    assert (tmp_path / "page.pdf").read_bytes().startswith(b"%PDF")


def test_a_pdf_without_latex_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SymderiveError, match="install LaTeX"):
        symderive.derive("linear").save(tmp_path / "page.pdf")


MEASURE = """<script>
const wide = [...document.querySelectorAll(".equation")].filter(e => e.scrollWidth > e.clientWidth + 3).length;
const flat = [...document.querySelectorAll("mfrac")].filter(e =>
  e.children[0].getBoundingClientRect().top >= e.children[1].getBoundingClientRect().top).length;
const raw = [...document.querySelectorAll("math")].filter(e => e.textContent.includes("\\\\")).length;
const page = document.documentElement.scrollWidth > document.documentElement.clientWidth;
document.body.textContent = `math=${document.querySelectorAll("math").length} faults=${[wide, flat, raw, +page]}`;
</script>"""


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_html_is_laid_out_as_mathematics_within_the_page(tmp_path):
    pages = [symderive.derive(model, **options).render("html") for _, model, options in refresh.PAGES.values()]
    assert not any(re.search(r"https?:|<script|<link|src=", page) for page in pages)
    bodies = "".join(page.partition("<body>")[2].partition("</body>")[0] for page in pages)
    (tmp_path / "page.html").write_text(pages[0].partition("<body>")[0] + bodies + MEASURE, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags, "--window-size=900,900", "--dump-dom", Path(tmp_path, "page.html").as_uri()]
    found = re.search(
        r"math=(\d+) faults=([\d,]+)",
        subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout,
    )
    assert int(found[1]) > 500
    assert found[2] == "0,0,0,0"


def test_a_title_stays_text_in_every_format():
    derivation = symderive.derive(AWKWARD)
    assert r"100\% \textless{}script" in latex.whole(derivation)
    assert r"\input" not in latex.whole(derivation)
    assert "<script" not in derivation.render("html") + derivation.render("markdown") + derivation._repr_markdown_()
    assert not re.search(r"[`*\[\\_]", derivation.render("markdown").partition("\n")[0])
    assert TITLE in " ".join(derivation.render("text").split())


@pytest.mark.parametrize("path", oracle.MODEL_FILES, ids=lambda path: path.stem)
def test_text_fits_eighty_columns(path):
    from rich.cells import cell_len

    assert max(map(cell_len, str(symderive.derive(path)).splitlines())) <= 80
