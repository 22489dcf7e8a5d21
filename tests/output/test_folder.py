import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.cli import main
from factorcheck.output.folder import write_folder

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals, pipes or limits")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A working folder with a table and a model of it."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 12)) + rng.normal(0, 0.3, (30, 12))
    table = pd.DataFrame(values).add_prefix("IL1β").rename(index="s{}".format).rename_axis("sample")
    monkeypatch.chdir(tmp_path)
    table.to_csv("x.csv")
    fc.fit_factors({"x": table}, 1).save("other.h5")
    return tmp_path


def files_of(folder):
    """The files of an output, which must be just those that its summary records."""
    found = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*") if path.is_file()}
    recorded = json.loads(found.pop("summary.json").read_bytes())["files"]
    assert {name: sha256(path.read_bytes()).hexdigest() for name, path in found.items()} == recorded
    return recorded


COMMANDS = {
    "fit": ["fit", "x.csv", "--samples-in", "rows", "--rank", "2"],
    "check": ["check", "other.h5", "x.csv"],
    "project": ["project", "other.h5", "x.csv", "--impute"],
    "compare": ["compare", "a=other.h5", "b=other.h5", "x.csv"],
}


@pytest.mark.parametrize("first", COMMANDS)
def test_a_command_replaces_only_its_own_output(first, here):
    assert main([*COMMANDS[first], "-o", "out"]) == 0
    before = files_of("out")
    for second in COMMANDS.keys() - {first}:
        assert main([*COMMANDS[second], "-o", "out"]) == 2
        assert files_of("out") == before
    assert main([*COMMANDS[first], "-o", "out"]) == 0


def test_checking_a_fit_in_its_folder_keeps_the_model_and_its_stability(here):
    main([*COMMANDS["fit"], "--stability", "-o", "out"])
    before = files_of("out")
    assert main(["check", "out/model.h5", "x.csv", "-o", "out"]) == 0
    assert all(files_of("out")[name] == before[name] for name in ("model.h5", "tables/stability.csv"))
    assert main([*COMMANDS["fit"], "-o", "out"]) == 0
    assert "tables/stability.csv" not in files_of("out")


def test_a_summary_without_a_command_is_known_by_its_files(tmp_path):
    write_folder(tmp_path, "", {}, {"scores": pd.DataFrame({"a": [1]})}, {})
    with pytest.raises(fc.InputError, match="output of `project`"):
        write_folder(tmp_path, "check", {}, {}, {})


def save(folder, run):
    write_folder(
        folder, "check", {}, {f"{name}": pd.DataFrame({"run": [run]}) for name in (*"abcdef", run)}, {}
    )


def test_saves_at_once_do_not_mix(tmp_path):
    for _ in range(10):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(save, [tmp_path] * 4, range(4)))
        assert len(files_of(tmp_path)) == 7
        assert len({path.read_bytes() for path in (tmp_path / "tables").iterdir()}) == 1


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_during_the_move_leaves_one_output_or_one_that_the_next_run_completes(name, tmp_path):
    script = f"""
import os, pathlib, signal, sys
from tests.output.test_folder import save
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # A parent under nohup ignores it.
replace = pathlib.Path.replace
def replace_and_signal(self, target):
    replace(self, target)
    if target.name == "c.csv":
        os.kill(os.getpid(), signal.{name})
pathlib.Path.replace = replace_and_signal
save(pathlib.Path(sys.argv[1]), 2)
"""
    save(tmp_path, 1)
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2], check=False
    )
    assert done.returncode == -getattr(signal, name)
    if name != "SIGKILL":
        assert {path.read_text().split()[1] for path in (tmp_path / "tables").iterdir()} == {"2"}
    save(tmp_path, 3)
    assert len(files_of(tmp_path)) == 7


@posix
def test_sigterm_interrupts_a_command_as_ctrl_c_does(tmp_path, monkeypatch):
    def fail(path):
        signal.raise_signal(signal.SIGTERM)

    save(tmp_path, 1)
    before, handler = files_of(tmp_path), signal.getsignal(signal.SIGINT)
    command = sys.modules["factorcheck.cli.app"]
    monkeypatch.setattr(command, "app", lambda *_, **__: write_folder(tmp_path, "check", {}, {}, {"a": fail}))
    assert main([]) == 128 + signal.SIGTERM
    signal.signal(signal.SIGINT, handler)
    assert files_of(tmp_path) == before


@posix
@pytest.mark.parametrize("stream", ["closed", "cp1252"])
def test_a_stream_that_fails_does_not_lose_the_fit(stream, here):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "factorcheck", *COMMANDS["fit"], "-o", "out"],
        stdout=writer if stream == "closed" else subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        check=False,
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert "model.h5" in files_of("out")
    assert stream == "closed" or rb"IL1\u03b2" in done.stdout


def test_a_fit_whose_check_fails_is_kept(here, capsys):
    Path("places.csv").write_text("feature,position\nnone,1\n")
    assert main([*COMMANDS["fit"], "--positions", "x=places.csv", "-o", "out"]) == 2
    kept = capsys.readouterr().err.split("its model is in ")[1].splitlines()[0]
    assert len(fc.read_model(kept).factors) == 2
