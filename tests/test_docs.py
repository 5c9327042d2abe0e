"""The examples of the manual, run in order in an empty folder for each page."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import symderive
from symderive.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    scope = {}
    for language, file, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, scope)
        elif language == "console":
            for command in text.splitlines():
                result = CliRunner().invoke(main, shlex.split(command.removeprefix("$ symderive ")))
                assert result.exit_code == 0, f"{command}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_shows_a_real_derivation_and_a_real_mistake():
    blocks = BLOCK.findall(PAGES[0].read_text(encoding="utf-8"))
    derivation, mistake = (text for language, _, text in blocks if language == "text")
    assert derivation in str(symderive.derive("softmax"))
    command, _, verdict = mistake.partition("\n")
    printed = CliRunner().invoke(main, shlex.split(command.removeprefix("$ symderive "))).output
    assert " ".join(verdict.split()) in " ".join(printed.split())


def test_every_option_and_function_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    params = [param for command in main.commands.values() for param in command.params]
    options = {param.opts[0] for param in params if param.param_type_name == "option"}
    assert [name for name in (*options, *symderive.__all__) if name not in manual] == []
