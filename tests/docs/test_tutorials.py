"""The code in the manual runs, and gives what the text around it says."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run_page(page, folder=tmp_path):
        monkeypatch.chdir(folder)
        names = {"output": tmp_path}
        for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL):
            exec(code, names)
        return names

    return run_page


def test_the_worked_example(run):
    assert list(run("quantities.md")["variance"].factors["share"]) == pytest.approx([0.7, 0.3])


def test_the_first_example(run):
    assert not run("models-and-data.md")["result"].has_warnings


def test_checking_a_mofa_model(run, shared_data, tmp_path):
    names = run("tutorials/mofa-model.md", shared_data / "models" / "mofapy2_a_plain")
    assert list(names["mirna"][["r2_alone", "share"]].sum()) == pytest.approx([0.504, 0.467], abs=5e-4)
    assert list(names["strongest"][["name", "covariate"]]) == ["Factor1", "subtype"]
    assert names["strongest"]["effect"] == pytest.approx(0.88, abs=0.005)
    assert names["result"].variance.agreement.loc["Factor1", "correlation"].min() > 0.8
    assert "Akt_pS473" in names["leftover"].features[:5]
    assert (tmp_path / "report.html").exists()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_joint_nmf_of_counts(run, shared_data, mudata):
    names = run("tutorials/joint-nmf.md", shared_data / "real" / "citeseq")
    assert list(names["result"].variance.views["deviance_explained"]) == pytest.approx([0.2, 0.8], abs=0.1)
    assert names["cells"].obsm["X_factorcheck"].shape == (500, names["choice"].best)


def test_misfit_along_the_genome(run, shared_data):
    along = run("tutorials/along-the-genome.md", shared_data / "real" / "gbm")["along"]
    assert along.runs["ratio"] == pytest.approx(0.5, abs=0.05)
    assert along.autocorrelation["autocorrelation"][1] == pytest.approx(0.8, abs=0.05)
    cdk4 = along.track.loc["CDK4", "position"]
    assert len(along.peaks.query("chromosome == '12' and start <= @cdk4 <= end")), cdk4
    assert "9" in set(along.peaks["chromosome"])
