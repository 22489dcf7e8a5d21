"""Each option reaches the argument that it is named after, in every command that has it."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.cli import main

READING = "cells.h5ad --drop g0 --drop g1"
CHECKING = "--subject donor --survival months died --gene-sets sets.gmt --feature-metadata names.csv"


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    counts = rng.poisson(5 * rng.gamma(2, size=(60, 2)) @ rng.gamma(0.5, size=(2, 30)) + 1)
    samples = pd.DataFrame(
        {
            "donor": [f"d{i // 3}" for i in range(60)],
            "age": rng.normal(size=60),
            "size": counts.sum(axis=1) / 100,
            "months": np.repeat(rng.exponential(size=20), 3),
            "died": np.repeat(np.arange(20) % 3 > 0, 3),
        },
        [f"cell{i:03}" for i in range(60)],
    )
    genes = [f"g{j}" for j in range(30)]
    anndata.AnnData(-counts, samples, pd.DataFrame(index=genes), layers={"counts": counts}).write_h5ad(
        "cells.h5ad"
    )
    Path("sets.gmt").write_text("\t".join(["first", "", *genes[2:14]]))
    pd.DataFrame({"id": genes, "symbol": [gene.upper() for gene in genes]}).to_csv("names.csv", index=False)


def run(command):
    assert main(command.split()) == 0


def test_counts_with_known_terms_are_fitted_checked_and_projected():
    known = "--covariates age --size-factors size"
    run(f"fit {READING} --layer counts --rank 2 --top-features 20 {known} {CHECKING} -o fit")
    model = fc.read_model("fit/model.h5")
    assert (model.layer, list(model.covariates), len(model.loadings["cells"])) == ("counts", ["age"], 20)
    sizes = anndata.read_h5ad("cells.h5ad").obs["size"]
    assert np.corrcoef(model.size_factors["cells"], sizes)[0, 1] == pytest.approx(1)
    run(f"check fit/model.h5 {READING} {CHECKING} -o check")
    run(f"project fit/model.h5 {READING} --size-factors size {CHECKING} -o project")
    for folder in ("fit", "check", "project"):
        tables = {path.stem: pd.read_csv(path) for path in Path(folder, "tables").iterdir()}
        assert set(tables["covariates"].query("statistic == 'cox'")["unit"]) == {"donor"}
        assert set(tables["enrichment"]["set"]) == {"first"}
        assert tables["markers"]["name"].str.isupper().all()
        np.testing.assert_allclose(tables["scores"][list(model.factors)], model.scores, atol=0.05)


def test_a_consensus_is_compared_and_anonymised():
    fitting = "--method nmf --rank 2 --consensus 3 --transform lognorm"
    run(f"fit cells.h5ad --layer counts --keep g1.* {fitting} -o nmf")
    model = fc.read_model("nmf/model.h5")
    assert (len(model.support), len(model.loadings["cells"])) == (2, 11)
    assert model.transform["cells"].log1p
    run("compare a=nmf/model.h5 b=nmf/model.h5 --data cells.h5ad -o compare")
    assert pd.read_csv("compare/tables/matches.csv")["matched"].all()
    for command in ("check", "project"):
        run(f"{command} nmf/model.h5 cells.h5ad --keep g1.* --anonymise -o {command}")
        assert not [path for path in Path(command).rglob("*.*") if "cell00" in path.read_text("utf-8")]
