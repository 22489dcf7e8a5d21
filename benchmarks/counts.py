"""`fit_factors` on counts and 0/1 data: cell types, time, hidden entries and planted factors.

    python benchmarks/counts.py [--only CASE ...] [--peers FOLDER]

FOLDER holds what `count_peers.py` wrote. Without it, "kang" has no peer's time and "deviance" is skipped.
"""

import argparse
import contextlib
import io
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import real
from count_peers import RANK, depth_baseline, hidden_tenth
from scipy.special import expit, xlogy
from timing import best_time, report

import factorcheck as fc
from factorcheck.fit.factors import many

sys.path.insert(0, str(real.ROOT))
from tests.fit.factors.planted import match, plant_counts

#: Without a floor, the zeros that MOFA-FLEX predicts would have infinite deviance.
LEAST_OF_BASELINE = 0.05


def cell_types(peers):
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import scale

    for name, column in (("pbmc_facs", "celltype"), ("kang", "celltype"), ("olfactory_bulb", "layer")):
        cells = real.cells(name)
        logs = scale(real.log_normalised(cells.X).toarray().astype(float))
        model = fc.fit_factors(cells, RANK)
        # Types may differ in depth, which components of the logs keep and the factors leave out.
        with_depth = np.column_stack([model.scores, scale(np.log(model.size_factors["data"]))])
        fits = model.scores, with_depth, PCA(RANK, random_state=0).fit_transform(logs)
        accuracies = (real.cell_type_accuracy(scores, cells.obs[column]) for scores in fits)
        remark = "accuracy {:.3f}, with depth as well {:.3f}; scaled PCA {:.3f}".format(*accuracies)
        print(f"{name}, {column}: {remark}", flush=True)


def pbmc(peers):
    cells = real.cells("pbmc_facs")
    fc.fit_factors(cells[:200], max_iterations=2)
    seconds, model = best_time(lambda: fc.fit_factors(cells), repeats=2, warm_up=False)
    remark = f"{seconds / real.yardstick():.2f} yardsticks; {len(model.factors)} factors"
    report("pbmc_facs, default call, beside the yardstick", seconds, real.yardstick(), remark)


def kang(peers):
    cells = real.cells("kang")
    seconds, _ = best_time(lambda: fc.fit_factors(cells))
    peer = float(np.load(peers / "kang.mofaflex.npz")["seconds"]) if peers else np.nan
    report("kang, default call, beside MOFA-FLEX", seconds, peer)


def mofapy2_calls(views):
    """Seconds, and the probabilities of the second view."""
    from mofapy2.run.entry_point import entry_point

    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        mofa = entry_point()
        mofa.set_data_options()
        mofa.set_data_matrix([[np.array(x)] for x in views.values()], likelihoods=["gaussian", "bernoulli"])
        mofa.set_model_options()
        mofa.set_train_options(seed=1)
        mofa.build()
        mofa.run()
    seconds, found = time.perf_counter() - start, mofa.model.getExpectations()
    # It centres its working response, and keeps those means apart from the factors.
    intercepts = mofa.model.nodes["Y"].nodes[1].means
    return seconds, expit(found["Z"]["E"] @ found["W"][1]["E"].T + np.asarray(intercepts))


def cll(peers):
    views = {name: table.to_numpy(float) for name, table in real.tables("cll", "drugs", "mutations").items()}
    calls = views["mutations"]
    hidden = (np.random.default_rng(0).random(calls.shape) < 0.1) & ~np.isnan(calls)
    views["mutations"] = np.where(hidden, np.nan, calls)
    seconds, model = best_time(lambda: fc.fit_factors(views))
    peer, theirs = mofapy2_calls(views)
    fits = model.fitted("mutations").to_numpy(), theirs, np.nanmean(views["mutations"], axis=0).clip(0.002)
    losses = [-np.log(np.where(calls == 1, chance, 1 - chance))[hidden].mean() for chance in fits]
    report(
        "cll, 10% of the calls hidden",
        seconds,
        peer,
        "log loss {:.4f}, peer {:.4f}, means {:.4f}".format(*losses),
    )


def planted(peers):
    designs = {
        "cells": (1500, 1000, 6, {"mean": 0.3}),
        "bulk": (60, 3000, 3, {"mean": 300, "dispersion": 0.08}),
        "microbes": (300, 400, 4, {"mean": 20, "dispersion": 1.0, "strength": 1.0}),
    }
    for name, (n_samples, width, rank, settings) in designs.items():
        for seed in (101, 102, 103):
            own = plant_counts(n_samples, width, rank, batches=3, seed=seed, **settings)
            model = fc.fit_factors(own.counts, covariates=pd.DataFrame({"batch": own.batch.astype(str)}))
            known = np.vstack([np.log(own.counts.sum(axis=1)), own.batch == np.arange(3)[:, None]])
            ours, true = (np.abs(np.corrcoef(known, z.T)[:4, 4:]) for z in (model.scores, own.scores))
            print(
                f"{name}, seed {seed}: {len(model.factors)} factors of {rank}, match "
                f"{match(own.scores, model.scores):.3f}; correlation with depth up to {ours[0].max():.2f} "
                f"(planted {true[0].max():.2f}), with a batch {ours[1:].max():.2f}",
                flush=True,
            )


def deviances(counts, means):
    """The mean Poisson deviance, and the negative binomial's with a dispersion of 1/2."""
    poisson = xlogy(counts, counts / means)
    relief = (counts + 2) * np.log((counts + 2) / (means + 2))
    plain, overdispersed = 2 * np.mean(poisson - counts + means), 2 * np.mean(poisson - relief)
    return f"Poisson {plain:.4f}, overdispersed {overdispersed:.4f}"


def deviance(peers):
    for name in ("kang", "olfactory_bulb") if peers else ():
        counts, hidden = hidden_tenth(name)
        baseline = depth_baseline(counts, hidden)[hidden]
        fits = {
            "depth alone": baseline,
            "ours": fc.fit_factors(counts, RANK, holdout=hidden).fitted().to_numpy()[hidden],
        }
        fits |= {
            path.stem.split(".")[1]: np.load(path)["means"] for path in sorted(peers.glob(f"{name}.*.npz"))
        }
        for who, means in fits.items():
            floored = np.maximum(means, LEAST_OF_BASELINE * baseline)
            print(f"{name}, held-out deviance, {who:<15} {deviances(counts[hidden], floored)}", flush=True)


def studies(peers):
    """Two-view studies from their published files: what is shared, and how closely a factor follows depth."""
    files = {
        "kostic": {"genera": "genera.counts.tsv.gz", "mtb": "mtb.tsv.gz"},
        "infant_gut": {"genera": "genera.csv.gz", "metabolites": "metabolites.csv.gz"},
        "citeseq": {"rna": "rna.csv.gz", "adt": "adt.csv.gz"},
    }
    for name, views in files.items():
        data = fc.read_data({view: real.REAL / name / file for view, file in views.items()})
        model = fc.fit_factors(data)
        depths = np.log(pd.DataFrame(model.size_factors)).T
        closest = np.abs(np.corrcoef(depths, model.scores.T)[: len(depths), len(depths) :]).max()
        print(f"{name}: {model.loss}, {len(model.fit.trace)} iterations, |r| with depth up to {closest:.2f}")
        print(fc.decompose(model, data), flush=True)


def seeds(peers):
    """How far the ELBO and the factors of a default fit move with the seed."""
    for name, views in (("cll", ("drugs", "mutations")), ("infant_gut", ("genera", "metabolites"))):
        tables = real.tables(name, *views)
        first, *others = (fc.fit_factors(tables, seed=seed) for seed in (0, *range(200, 210)))
        gaps = [round(first.fit.trace[-1] - own.fit.trace[-1]) for own in others]
        least = min(match(first.scores.to_numpy(), own.scores) for own in others)
        print(f"{name}: ELBO over the default seed's {gaps}; match at least {least:.3f}", flush=True)


def subsample(peers):
    """The route of very many samples, forced on half of the cells, beside the ordinary fit of all."""
    for name in ("kang", "pbmc_facs"):
        cells = real.cells(name)
        whole = fc.fit_factors(cells, RANK)
        with mock.patch.object(many, "MOST_SAMPLES", len(cells) // 2):
            half = fc.fit_factors(cells, RANK)
        correlations = np.corrcoef(whole.scores.T, half.scores.T)[:RANK, RANK:]
        pairs = np.abs(correlations).argmax(axis=1)
        shares = [fc.decompose(own, cells).factors["headline_share"].to_numpy() for own in (whole, half)]
        types = [real.cell_type_accuracy(own.scores, cells.obs["celltype"]) for own in (whole, half)]
        print(f"{name}, |r| by factor:", np.abs(correlations).max(axis=1).round(3))
        print("  shares, all cells:", shares[0].round(4), f"sum {shares[0].sum():.4f}, types {types[0]:.3f}")
        print(
            "  shares, half:", shares[1][pairs].round(4), f"sum {shares[1].sum():.4f}, types {types[1]:.3f}"
        )
        error = (fc.project(half, cells) - half.scores).abs().max(axis=None)
        print(f"  largest distance of a score from its projection: {error:.4f}", flush=True)


CASES = {
    own.__name__: own for own in (cell_types, pbmc, kang, cll, planted, deviance, studies, seeds, subsample)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", type=Path)
    arguments = parser.parse_args()
    for case in arguments.only:
        CASES[case](arguments.peers)


if __name__ == "__main__":
    main()
