"""Calibration and speed of the swap check: python benchmarks/swaps.py [simulated] [real] [speed] [--full]."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_time, report

import factorcheck as fc
from factorcheck.checks.swaps import find_swaps

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))
from tests.checks.swaps.studies import FAMILIES, random_pair, simulate, svd_model, swapped, swaps_in  # noqa: E402

REAL = ROOT.parent / "shared" / "data" / "real"


def names(findings, pair):
    return any(set(finding.samples) == set(pair) for finding in findings)


def trial(family, rng):
    n = int(rng.choice([100, 150, 300, 1000, 2000], p=[0.4, 0.3, 0.24, 0.04, 0.02]))
    widths = rng.choice([30, 100, 300, 1000, 5000], rng.integers(2, 4), p=[0.25, 0.35, 0.3, 0.08, 0.02])
    rank = int(rng.integers(3, 8))
    views, groups = simulate(family, n, widths, rng, rank)
    pair, view = random_pair(views, rng), rng.choice(list(views))
    faulty = swapped(views, view, pair)
    model = svd_model(views, rank + len(views), groups)
    clean, outcomes = swaps_in(model, views)
    before = swaps_in(svd_model(faulty, rank + len(views), groups), faulty)[0]
    alone = swaps_in(svd_model({view: views[view]}, rank + 1, groups), {view: faulty[view]})[0]
    caught = names(before, pair)
    return {
        "false alarm": bool(clean),
        "before the fit": caught,
        "after the fit": names(swaps_in(model, faulty)[0], pair),
        "after, one view": names(alone, pair),
        "other pairs": len(before) - caught,
        "right view of 3": before[0].views[0] == view if caught and len(views) == 3 else np.nan,
        "stated power": next(outcome.power for outcome in outcomes if outcome.view == view),
    }


def simulated(trials):
    rng = np.random.default_rng(1)
    tables = {family: pd.DataFrame([trial(family, rng) for _ in range(trials)]) for family in FAMILIES}
    tables["all"] = pd.concat(tables)
    print(f"{trials} studies of each family")
    print(pd.DataFrame({name: t.astype(float).mean() for name, t in tables.items()}).T.round(3).to_string())


def real_views(study):
    files = sorted((REAL / study).glob("*.csv.gz"))
    views = {path.name.split(".")[0]: pd.read_csv(path, index_col=0) for path in files}
    common = pd.concat([x.dropna(how="all").iloc[:, :0] for x in views.values()], axis=1, join="inner").index
    return {name: x.loc[common] for name, x in views.items()}


def real(trials):
    for study in sorted(path.name for path in REAL.iterdir()):
        views = real_views(study)
        findings, outcomes = swaps_in(svd_model(views, 10), views)
        power = ", ".join(f"{outcome.view} {outcome.power:.0%}" for outcome in outcomes)
        pairs = [(*finding.samples, round(finding.effect)) for finding in findings]
        print(f"{study}, untouched: pairs {pairs}; stated power: {power}")
    views, rng = real_views("breast_tcga"), np.random.default_rng(1)
    subtype = pd.read_csv(REAL / "breast_tcga" / "samples.csv", index_col=0)["subtype"]
    for view in views:
        found = right = 0
        for _ in range(trials):
            while subtype[list(pair := random_pair(views, rng))].nunique() == 1:
                pass
            faulty = swapped(views, view, pair)
            hits = [f for f in swaps_in(svd_model(faulty, 10), faulty)[0] if set(f.samples) == set(pair)]
            found += bool(hits)
            right += bool(hits) and hits[0].views[0] == view
        print(
            f"breast_tcga, two subtypes swapped in {view}: named {found} of {trials}, that view first {right}"
        )


def speed():
    from sklearn.decomposition import NMF

    for n, widths in ((200, (2000, 1000, 300)), (1000, (6000, 4000))):
        views, _ = simulate("skewed", n, widths, np.random.default_rng(0))
        residuals = fc.inspect_residuals(svd_model(views, 10), views)
        ours, _ = best_time(lambda residuals=residuals: find_swaps(residuals))
        joint = np.hstack(list(views.values()))
        peer, _ = best_time(lambda joint=joint: NMF(10).fit(joint), repeats=1, warm_up=False)
        report(f"swap check, {n:,} x {sum(widths):,}, beside scikit-learn's NMF", ours, peer)


if __name__ == "__main__":
    full = "--full" in sys.argv
    parts = {"simulated", "real", "speed"} & set(sys.argv) or {"simulated", "real", "speed"}
    if "simulated" in parts:
        simulated(100 if full else 30)
    if "real" in parts and REAL.is_dir():
        real(200 if full else 60)
    if "speed" in parts:
        speed()
