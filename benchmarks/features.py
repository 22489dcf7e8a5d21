"""Every feature, through Python and the command line: on small and usual counts, and at ten times the size.

python benchmarks/features.py [WORD ...] times only the calls whose names hold one of the words.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from timing import best_time

import factorcheck as fc

RANK = 10
SHAPES = {
    "60 x 300": (60, 300),
    "1,500 x 1,500": (1500, 1500),
    "10x samples": (15_000, 1500),
    "10x features": (1500, 15_000),
}


def cells(n, p):
    """Sparse overdispersed counts with depths, batches, subjects, a censored time and places."""
    rng = np.random.default_rng(7)
    scores, loadings = rng.dirichlet(np.full(RANK, 0.3), n), rng.gamma(0.5, 1.0, (RANK, p))
    subject = rng.integers(max(n // 50, 12), size=n)
    rates = rng.lognormal(-1.5, 1.2, p) * rng.lognormal(0, 0.2, (3, p))
    means = scores @ loadings * rates[subject % 3] * rng.lognormal(0, 0.4, (n, 1))
    counts = sparse.csr_matrix(rng.poisson(means * rng.gamma(4, 1 / 4, means.shape)), dtype="f")
    columns = {
        "subject": [f"p{own}" for own in subject],
        "batch": [f"b{own % 3}" for own in subject],
        "age": rng.normal(50, 10, n),
        "time": rng.exponential(size=n),
        "event": rng.random(n) < 0.6,
    }
    obs, var = pd.DataFrame(columns).rename(index="c{}".format), pd.DataFrame(index=range(p))
    return anndata.AnnData(counts, obs, var.rename(index="g{}".format), obsm={"spatial": rng.random((n, 2))})


def command(*arguments):
    with TemporaryDirectory() as out:
        words = [sys.executable, "-m", "factorcheck", *arguments, "-o", out]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def calls(data, folder):
    rng = np.random.default_rng(0)
    sets = {f"set{number}": list(rng.choice(data.var_names, 40, replace=False)) for number in range(500)}
    (folder / "sets.gmt").write_text(
        "".join("\t".join([name, "", *own]) + "\n" for name, own in sets.items())
    )
    data.write_h5ad(path := folder / "cells.h5ad")
    data.to_df().astype(int).T.to_csv(table := folder / "cells.csv")
    calls_of_genes = anndata.AnnData(data.X.sign(), data.obs, data.var)
    nmf, signed = fc.fit_nmf(data, RANK), fc.fit_factors(data, RANK)
    nmf.save(saved := folder / "model.h5")
    reference = fc.Model(None, nmf.loadings, loss="kl")
    annotated = {"subject": "subject", "survival": ("time", "event"), "coordinates": "spatial"}
    return {
        "read_data, CSV": partial(fc.read_data, table, samples_in="columns"),
        "fit_factors": partial(fc.fit_factors, data, RANK),
        "fit_factors, covariates": partial(fc.fit_factors, data, RANK, covariates=["batch", "age"]),
        "fit_factors, 0/1": partial(fc.fit_factors, calls_of_genes, RANK),
        "fit_factors, lognorm": partial(fc.fit_factors, data, RANK, transform="lognorm", top_features=200),
        "fit_nmf": partial(fc.fit_nmf, data, RANK),
        "fit_nmf, KL": partial(fc.fit_nmf, data, RANK, loss="kl"),
        "fit_nmf, groups": partial(fc.fit_nmf, data, RANK, groups="batch"),
        "fit_nmf, consensus": partial(fc.fit_nmf, data, RANK, consensus=5),
        "choose_rank": partial(fc.choose_rank, data, [6, 10, 14]),
        "stability": partial(fc.stability, nmf, data, n_splits=2),
        "decompose, factors": partial(fc.decompose, signed, data),
        "inspect_residuals": partial(fc.inspect_residuals, nmf, data),
        "quantile residuals": lambda: fc.inspect_residuals(nmf, data).matrix(nmf.views[0], "quantile"),
        "replicate": partial(fc.replicate, nmf, data),
        "check, factors": partial(fc.check, signed, data),
        "check, NMF": partial(fc.check, nmf, data),
        "check, annotated": partial(fc.check, nmf, data, **annotated),
        "check, page and sets": lambda: fc.check(nmf, data, gene_sets=sets).to_html(),
        "project, factors": partial(fc.project, signed, data),
        "project, NMF": partial(fc.project, nmf, data),
        "project, signatures": partial(fc.project, reference, data),
        "check_new": partial(fc.check_new, nmf, data),
        "markers": partial(fc.markers, nmf, data),
        "enrich": partial(fc.enrich, nmf, data, sets),
        "$ fit": partial(command, "fit", path, "--rank", str(RANK)),
        "$ fit, NMF": partial(command, "fit", path, "--rank", str(RANK), "--method", "nmf"),
        "$ check": partial(command, "check", saved, path, "--gene-sets", folder / "sets.gmt"),
        "$ project": partial(command, "project", saved, path),
    }


if __name__ == "__main__":
    seconds = {}
    for size, shape in SHAPES.items():
        with TemporaryDirectory() as scratch:
            seconds[size] = {
                name: best_time(call, repeats=1, warm_up=not size.startswith("10x") and name[0] != "$")[0]
                for name, call in calls(cells(*shape), Path(scratch)).items()
                if any(word in name for word in sys.argv[1:] or [""])
            }
        print(f"{size}: {sum(seconds[size].values()):.0f} s in all", flush=True)
    table = pd.DataFrame(seconds)
    table.iloc[:, 2:] = table.iloc[:, 2:].div(table.iloc[:, 1], axis=0)
    print("Seconds; and at ten times the size, multiples of the time before\n", table.round(2).to_string())
