"""The code in the manual runs, and gives what the text around it says."""

import re
from pathlib import Path

import numpy as np
import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run_page(page, folder=tmp_path):
        monkeypatch.chdir(folder)
        names = {}
        for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL):
            exec(code, names)
        return names

    return run_page


def test_the_worked_example(run):
    assert list(run("quantities.md")["variance"].factors["share"]) == pytest.approx([0.7, 0.3])


def test_the_first_example(run):
    assert not run("models-and-data.md")["result"].has_warnings


def gathered(folder, *files):
    """One folder with all the files that a page opens."""
    folder.mkdir()
    for file in files:
        (folder / file.name).symlink_to(file)
    return folder


def test_drugs_and_mutations(run, shared_data, tmp_path):
    mofa = shared_data / "models" / "mofapy2_c_bernoulli" / "model.hdf5"
    folder = gathered(tmp_path / "cll", *(shared_data / "real" / "cll").iterdir(), mofa)
    names = run("tutorials/drugs-and-mutations.md", folder)
    result, ighv, trisomy, tp53 = (names[name] for name in ("result", "ighv", "trisomy", "tp53"))
    assert names["model"].losses["mutations"].label == "Bernoulli"
    assert list(result.variance.headline["explained"]) == pytest.approx([0.72, 0.2], abs=0.03)
    assert not result.has_warnings

    assert ighv == result.variance.factors.loc["drugs", "headline_share"].idxmax()
    assert len({ighv, trisomy, tp53}) == 3
    printed = names["markers"].groupby(["factor", "view"]).head(10)
    for factor, mutation, others in [
        (ighv, "IGHV", {"dasatinib"}),
        (trisomy, "trisomy12", {"rotenone"}),
        (tp53, "TP53", {"del17p13", "fludarabine", "nutlin-3"}),
    ]:
        effects = printed[printed["factor"] == factor].set_index("name")["effect"]
        alongside = effects.index[effects * effects[mutation] > 0]
        assert others <= set(alongside.str.replace(r"_\d$", "", regex=True))

    halves = names["stability"].factors
    assert halves.loc[[ighv, tp53], "stable"].all()
    assert halves.loc[trisomy, "reproducibility"] < halves.loc[[ighv, tp53], "reproducibility"].min()
    assert (names["calls"]["trisomy12"].abs() > 0.05).sum() >= 3

    assert names["calls"].loc[ighv, "IGHV"] > 0
    assert np.exp(names["hazards"].loc[ighv, "effect"]) == pytest.approx(0.65, abs=0.05)
    assert names["hazards"].loc[ighv, "q"] < 0.01
    assert "fludarabine" in Path("figure.svg").read_text(encoding="utf-8")
    assert "fludarabine" in Path("report.html").read_text(encoding="utf-8")

    imported = names["imported"]
    note = imported.notes.query("view == 'drugs' and topic == 'stored_r2'")["message"].item()
    assert "these data reproduce it" in note
    alone, shares = imported.variance.factors.loc["drugs", ["r2_alone", "share"]].sum()
    assert alone > shares + 0.01
    assert shares == pytest.approx(imported.variance.views.loc["drugs", "r2"], abs=1e-4)


def test_gene_programmes(run, shared_data, tmp_path):
    files = shared_data / "real/kang/counts.h5ad", shared_data / "gene_sets/hallmark.v7.0.symbols.gmt"
    names = run("tutorials/gene-programmes.md", gathered(tmp_path / "kang", *files))
    result, usage, response = names["result"], names["usage"], names["response"]
    explained, of = result.variance.headline.loc["data", ["explained", "of"]]
    assert (explained, of) == (pytest.approx(1 / 3, abs=0.03), "deviance beyond depth")
    assert not result.has_warnings
    assert "q < 1e-10)" in " ".join(str(result).split())
    assert names["cells"].obs["donor"].nunique() == 2
    assert result.covariates.query("tested == 'factor' and covariate == 'donor'")["effect"].max() < 0.05

    markers = names["markers"].str.split(", ")
    for gene, cell_type in [("CD79A", "B cells"), ("CD3D", "T cells")]:
        marked = [factor for factor, genes in markers.items() if gene in genes]
        assert usage[marked].sum(axis=1).idxmax()[0].endswith(cell_type)
    assert {"APOBEC3A", "CXCL10"} <= set(markers[response])
    interferon = set(names["sets"].query("set == 'HALLMARK_INTERFERON_ALPHA_RESPONSE'")["factor"])
    (other,) = interferon.intersection(usage.columns) - {response}
    assert response in interferon
    assert usage.xs("ctrl", level="condition")[[response, other]].max(axis=None) < 0.05
    treated = usage.xs("stim", level="condition")
    in_monocytes = treated.index.str.endswith("Monocytes")
    assert treated.loc[in_monocytes, response].min() > 5 * treated.loc[~in_monocytes, response].max()
    assert treated.loc[~in_monocytes, other].mean() > 1.5 * treated.loc[in_monocytes, other].mean()

    assert "APOBEC3A" in Path("figure.svg").read_text(encoding="utf-8")
    assert Path("report.html").exists()
    assert names["cells"].obsm["X_factorcheck"].shape == (len(names["cells"]), 8)
    assert names["cells"].obs["factorcheck_excess"].notna().all()

    assert names["mapped"].variance.headline.loc["data", "explained"] == pytest.approx(explained, abs=0.04)
    assert not names["mapped"].has_warnings
    warnings = [finding.kind for finding in names["stimulated"].findings if finding.level == "warning"]
    assert warnings == ["novel_samples"]
    stimulated = names["blood"].obs.query("condition == 'stim'")
    monocytes = stimulated.index[stimulated["celltype"].str.endswith("Monocytes")]
    assert monocytes.isin(names["novel"].samples).mean() > 0.5


def test_misfit_along_the_genome(run, shared_data, tmp_path):
    folder = gathered(tmp_path / "gbm", *(shared_data / "real" / "gbm").iterdir())
    along = run("tutorials/along-the-genome.md", folder)["along"]
    assert along.runs["ratio"] == pytest.approx(0.5, abs=0.05)
    assert along.autocorrelation["autocorrelation"][1] == pytest.approx(0.8, abs=0.05)
    cdk4 = along.track.loc["CDK4", "position"]
    assert len(along.peaks.query("chromosome == '12' and start <= @cdk4 <= end")), cdk4
    assert "9" in set(along.peaks["chromosome"])
