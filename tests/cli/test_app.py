import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import factorcheck as fc
from factorcheck.cli import main


def test_the_command_reproduces_mofa(shared_data, tmp_path, capsys):
    model = shared_data / "models" / "mofapy2_a_plain" / "model.hdf5"
    assert main(["check", str(model), "-o", str(tmp_path)]) == 0
    assert "45.6%" in capsys.readouterr().out
    views = json.loads((tmp_path / "summary.json").read_text())["views"]
    assert_allclose([view["r2"] for view in views.values()], [0.45625192, 0.46658471, 0.39288847], atol=1e-8)
    for view, alone in zip(views.values(), [0.46312, 0.50426, 0.39675], strict=True):
        factors = pd.DataFrame(view["factors"]).T
        assert factors["share"].sum() + view["offset"] == pytest.approx(view["r2"])
        assert factors["r2_alone"].sum() == pytest.approx(alone, abs=1e-5)


def test_exit_statuses(tmp_path, capsys):
    samples = pd.Index(list("abcd"), name="sample")
    counts = pd.DataFrame([[1, 3], [4, 12], [10, 30], [20, 60]], samples, ["g", "h"])
    fc.Model(counts["g"], counts.iloc[0]).save(tmp_path / "model.h5")
    counts.to_csv(tmp_path / "counts.csv")
    np.log1p(counts).to_csv(tmp_path / "logs.csv")
    (tmp_path / "empty.csv").touch()

    def status(name, *options):
        return main(["check", str(tmp_path / "model.h5"), str(tmp_path / name), *options])

    assert [status("counts.csv", "--strict"), status("logs.csv"), status("logs.csv", "--strict")] == [0, 0, 1]
    capsys.readouterr()
    for arguments in (
        ["empty.csv"],
        ["absent.csv"],
        ["counts.csv", "--unknown"],
        ["counts.csv", "--threads", "0"],
    ):
        assert status(*arguments) == 2
        assert capsys.readouterr().err.count("factorcheck: error:") == 1


@pytest.mark.parametrize("command", [[], ["check"], ["fit"], ["project"], ["compare"], ["demo"]])
def test_help_loads_no_numerical_library(command):
    script = (
        f"import sys; from factorcheck.cli import main; assert main({[*command, '--help']}) == 0;"
        "assert not {'numpy', 'pandas', 'numba'} & set(sys.modules)"
    )
    assert b"Usage" in subprocess.check_output([sys.executable, "-c", script])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_second_interrupt_ends_the_process_outright():
    script = (
        "import signal, factorcheck.cli.app as cli;"
        "cli.app = lambda *_, **__: signal.raise_signal(signal.SIGINT);"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "print(cli.main([]), flush=True); signal.raise_signal(signal.SIGINT)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("130\n", "factorcheck: interrupted\n")
    assert done.returncode == -2


@pytest.fixture
def small_study(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 1)) * rng.normal(size=12) + 0.1 * rng.normal(size=(30, 12))
    pd.DataFrame(values).add_prefix("g").add_prefix("s", axis=0).rename_axis("sample").to_csv(
        tmp_path / "x.csv"
    )
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "option", ["--subject x", "--survival t e", "--gene-sets x.gmt", "--feature-metadata y.csv"]
)
def test_a_misspelt_option_is_refused_before_the_fit(small_study, monkeypatch, option):
    monkeypatch.setattr(fc, "fit_factors", lambda *_, **__: pytest.fail("It was fitted."))
    assert main(["fit", "x.csv", *option.split()]) == 2


def test_a_saved_model_is_checked_for_stability(small_study, tmp_path):
    fc.fit_factors("x.csv", 1).save("model.h5")
    assert main(["check", "model.h5", "x.csv", "--stability", "-o", "out"]) == 0
    assert pd.read_csv(tmp_path / "out/tables/stability.csv")["stable"].all()
