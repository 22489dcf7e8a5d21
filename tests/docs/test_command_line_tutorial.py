"""The commands of the tutorial on repeated measures run, and give what the page says."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from factorcheck.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "tutorials" / "repeated-measures.md"


def table(folder, name):
    return pd.read_csv(Path(folder, "tables", f"{name}.csv"))


def factor_tests(folder):
    return (
        table(folder, "covariates").query("tested == 'factor'").set_index(["covariate", "name"]).sort_index()
    )


def test_repeated_measures(shared_data, tmp_path, monkeypatch, capsys):
    for file in (shared_data / "real" / "kostic").iterdir():
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    for command in re.findall(r"```sh\nfactorcheck (.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        assert main([*shlex.split(command.replace("\\\n", "")), "--strict"]) == 0
    printed = capsys.readouterr().out
    assert "genera: The values look like raw counts" in printed
    assert "metabolites: the figures are not of the raw values, but of log" in printed
    assert "Factor1 follows Age" in printed
    assert "d__Bacteria" not in printed

    assert list(table("all", "variance_headline")["explained"]) == pytest.approx([0.2, 0.66], abs=0.04)
    assert set(table("all", "variance_factors").query("factor == 'Factor1'")["role"]) == {"shared"}
    tests, within = factor_tests("all"), factor_tests("within")
    with_age = [own.loc["Age"].loc["Factor1", "effect"] for own in (tests, within)]
    assert [abs(rho) for rho in with_age] == pytest.approx([0.6, 0.8], abs=0.05)
    markers = table("all", "markers").query("factor == 'Factor1'").groupby("view").head(3).set_index("name")
    assert markers.loc["Veillonella", "effect"] * with_age[0] < 0
    assert markers.loc["Lithocholic acid", "effect"] * with_age[0] > 0
    assert tests.loc["Total_Reads"].loc["Factor1", "q"] < 0.05
    samples = pd.read_csv("metadata.tsv.gz", sep="\t")
    assert samples["Age"].corr(samples["Total_Reads"], method="spearman") == pytest.approx(0.29, abs=0.01)
    assert tests.loc["Study.Group", "q"].min() > 0.05
    assert set(tests.loc["Study.Group", "n_units"]) == {19}
    assert (tests.loc["Subject", "q"] < 0.05).sum() >= 3

    # The infants' own levels are fitted as closely as the baseline has them.
    assert table("within", "variance_headline")["offset"].abs().max() < 0.02
    # Two samples were taken during an illness, which is too few to show anything.
    assert within.loc["IllnessAtCollection", "q"].min() > 0.05
    page = Path("within/report.html").read_text(encoding="utf-8")
    assert "Subject as the independent unit" in page
    assert samples["Sample"][0] in page
    written = "".join(own.read_text(encoding="utf-8") for own in Path("supplement").rglob("*.*"))
    assert not [name for name in {*samples["Sample"], *samples["Subject"]} if name in written]
