"""The library leaves its host's process as it found it, and a command's exit status is never an accident."""

import gc
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner
from sympy.core.cache import clear_cache
from threadpoolctl import threadpool_info, threadpool_limits

import symderive
from symderive.algebra import memory
from symderive.cli import main
from symderive.codegen.blas import serial_blas
from symderive.errors import DerivationError, DivergenceError, SymderiveError
from symderive.files import write_atomically

COMMAND = [sys.executable, "-m", "symderive"]
DATA = {"w": np.ones(3), "b": 0.0, "x": np.ones((20, 3)), "y": np.ones(20)}


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def limit_is_obeyed(threads):
    with threadpool_limits(threads, "blas"):
        return set(blas_threads()) <= {threads}


@pytest.mark.parametrize("first_in_leaves_first", [True, False])
def test_overlapping_calls_give_blas_its_threads_back(first_in_leaves_first):
    before, calls = blas_threads(), [serial_blas(), serial_blas()]
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        callers = list(zip((one, other), calls, strict=True))
        assert len({thread.submit(call.__enter__).result() for thread, call in callers}) == 1
        for thread, call in callers if first_in_leaves_first else callers[::-1]:
            thread.submit(call.__exit__, None, None, None).result()
        assert blas_threads() == before
        assert limit_is_obeyed(3)


def test_the_hosts_limits_hold_during_and_after_calls_from_its_threads():
    kernel, before = symderive.compile("logistic"), blas_threads()
    with ThreadPoolExecutor(3) as pool:
        with threadpool_limits(3, "blas"):
            calls = [pool.submit(kernel.loss_and_grad, **DATA) for _ in range(60)]
            losses = {kernel.loss_and_grad(**DATA)[0] for _ in range(20)} | {call.result()[0] for call in calls}
            assert set(blas_threads()) <= {3}
        assert len(losses) == 1
        assert blas_threads() == before
        kernel.loss_and_grad(**DATA)
        assert pool.submit(limit_is_obeyed, 3).result()


def test_threads_that_save_to_one_path_all_succeed_and_leave_one_whole_file(tmp_path):
    path, together = tmp_path / "fit.json", threading.Barrier(6)

    def save(number):
        together.wait()
        write_atomically(path, json.dumps([number] * 5000))
        return len(set(json.loads(path.read_text())))

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(save, range(60))) == {1}
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_keeps_its_permissions_and_may_have_the_longest_name(tmp_path):
    path = tmp_path / ("x" * 255)
    path.touch(0o600)
    mode = path.stat().st_mode
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode) == ("new", mode)


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    path = tmp_path / "fit.json"
    path.write_text("old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # as root, every file can be written
    with pytest.raises(SymderiveError, match="cannot write"):
        write_atomically(path, "new")
    assert path.read_text() == "old"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("words", [["--help"], ["models"], ["export", "linear"]])
def test_a_full_disk_is_an_output_error(words):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*COMMAND, *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert result.stderr == "Error: input or output failed: No space left on device\n"


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (DivergenceError("diverged"), 1, "Error: diverged"),
        (MemoryError("Unable to allocate 8 TiB"), 2, "not enough memory"),
        (PermissionError(13, "Permission denied", "a.csv"), 2, "a.csv: Permission denied"),
        (click.FileError("a.csv"), 2, "a.csv"),
        (DerivationError("a step failed"), 70, "a step failed"),
        (IndexError("a bug"), 70, "a fault in symderive"),
        (EOFError(), 70, "a fault in symderive"),
        (KeyboardInterrupt(), 130, "Interrupted"),
    ],
)
def test_each_kind_of_failure_has_its_status(error, status, words, monkeypatch):
    def fail(**_):
        raise error

    monkeypatch.setattr(main.commands["models"], "callback", fail)
    result = CliRunner().invoke(main, ["models"])
    assert result.exit_code == status
    assert words in result.stderr


def test_a_star_in_a_formula_is_not_expanded_on_windows(tmp_path, monkeypatch):
    (tmp_path / "z_old_y").touch()
    monkeypatch.chdir(tmp_path)
    seen = {}
    monkeypatch.setattr(main.commands["export"], "callback", lambda **given: seen.update(given))
    monkeypatch.setattr(sys, "argv", ["symderive", "export", "linear", "--loss", "z*y"])
    with monkeypatch.context() as windows:
        windows.setattr(os, "name", "nt")
        main(prog_name="symderive", standalone_mode=False)
    assert seen["loss"] == "z*y"


@pytest.mark.parametrize("link", [Path.hardlink_to, Path.symlink_to])
def test_an_input_is_not_overwritten_under_another_name(link, tmp_path):
    model, text = tmp_path / "mine.model", symderive.load("linear").source
    model.write_text(text)
    link(tmp_path / "other.py", model)
    result = CliRunner().invoke(main, ["export", str(model), "-o", str(tmp_path / "other.py")])
    assert result.exit_code == 2
    assert "would be lost" in result.stderr
    assert model.read_text() == text


def test_memory_stops_growing_as_models_come_and_go(monkeypatch):
    def blocks_after(numbers):
        for number in numbers:
            model = symderive.parse(f"x: Input[D]\ny: Real\nw: Param[D]\nloss = {number} * (w @ x - y)**2")
            symderive.derive(model)
            symderive.compile(model).loss_and_grad(w=DATA["w"], x=DATA["x"], y=DATA["y"])
        clear_cache()
        gc.collect()
        return sys.getallocatedblocks()

    monkeypatch.setattr(memory, "MOST_CARRIED_OVER", 0)
    full = blocks_after(range(2, 72))  # more models than any cache of models or kernels holds
    assert blocks_after(range(72, 102)) - full < 30 * 50  # a model that stays takes about 1,000


def test_distillation_says_what_it_assumes():
    shown = CliRunner().invoke(main, ["models", "distillation"]).output
    assert "already softened" in shown
    assert "T**2" in shown
