"""python benchmarks/rank.py [planted] [stability] [real] [cells] [speed] [--full]."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from real import REAL, cells, yardstick
from timing import best_time, report

import factorcheck as fc

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
from tests.selection.planted import FITTERS, planted  # noqa: E402


def random_study(kind, rank, rng):
    widths = rng.choice([30, 100, 300, 600], rng.integers(1, 4))
    return planted(kind, rng.choice([60, 100, 200]), widths, rank, rng.integers(2**31), rng.uniform(0.7, 2))


def planted_ranks(trials):
    for kind, fitter in FITTERS.items():
        rng = np.random.default_rng(4)
        ranks = rng.integers(2, 9, trials)
        off = np.array([fc.choose_rank(random_study(kind, r, rng), **fitter).best - r for r in ranks])
        quiet = sum(not fc.choose_rank(random_study(kind, 0, rng), **fitter).best for _ in range(trials))
        print(
            f"{kind}: of {trials}, {(abs(off) <= 1).sum()} within 1 of the rank, {(off == 0).sum()} exact; "
            f"no structure in {quiet} of {trials} of noise. Misses: {off[abs(off) > 1]}",
            flush=True,
        )


def stability(trials):
    for kind, fitter in FITTERS.items():
        rng, scores = np.random.default_rng(0), {}
        for case, rank in (("noise", 0), ("planted", 4)):
            tables = []
            for _ in range(trials):
                views = random_study(kind, rank, rng)
                loss = fitter.get("loss", "auto")
                model = fc.fit_factors(views, 4) if kind == "signed" else fc.fit_nmf(views, 4, loss=loss)
                tables.append(fc.stability(model, views, n_shuffles=0).factors)
            table = pd.concat(tables)
            values = table["reproducibility"]
            spread = f"{values.median():.2f} ({values.min():.2f} to {values.max():.2f})"
            scores[case] = f"{spread}, {table['stable'].sum()} of {len(table)} stable"
        print(f"{kind}: median reproducibility {scores}", flush=True)


def real():
    kang = cells("kang")
    signatures = fc.read_data(REAL / "breast_signatures" / "catalogue.txt", samples_in="columns")
    for loss in ("auto", "kl"):
        print(
            f"breast_signatures, {loss}:",
            [fc.choose_rank(signatures, loss=loss, seed=s).best for s in range(60, 65)],
        )
        print(
            f"kang, {loss}:",
            [fc.choose_rank(kang, loss=loss, seed=s).best for s in range(60, 65)],
            flush=True,
        )


def cells_speed():
    counts = cells("pbmc_facs")
    model = fc.fit_nmf(counts, 10, loss="kl")
    for name, call in {
        "choose_rank, KL, ranks 2 to 20": lambda: fc.choose_rank(counts, range(2, 21, 2), loss="kl"),
        "stability, KL, rank 10": lambda: fc.stability(model, counts),
    }.items():
        print(f"pbmc_facs, {name}: {best_time(call, 2, False)[0] / yardstick():.2f} yardsticks", flush=True)


def speed():
    from factors import run_mofapy2

    for kind, fitter in FITTERS.items():
        views = planted(kind, 500, (3000, 1500, 500), 6)
        fc.choose_rank(planted(kind, 200, (600,), 2), [1], **fitter)
        ours, choice = best_time(lambda v=views, f=fitter: fc.choose_rank(v, range(1, 11), **f), 1, False)
        if kind == "signed":
            peer = run_mofapy2(views)[0]
        report(
            f"ten ranks, {kind}, 500 x 5,000, beside one mofapy2 fit", ours, peer, f"best {choice.best} of 6"
        )


if __name__ == "__main__":
    full, names = "--full" in sys.argv, {"planted", "stability", "real", "cells", "speed"}
    parts = names & set(sys.argv) or names
    if "planted" in parts:
        planted_ranks(20 if full else 4)
    if "stability" in parts:
        stability(6 if full else 2)
    if "real" in parts:
        real()
    if "cells" in parts:
        cells_speed()
    if "speed" in parts:
        speed()
