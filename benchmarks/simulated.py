"""How often findings name a planted fault, and how often a clean fit gets a warning.

    python benchmarks/simulated.py              a quick run on small studies
    python benchmarks/simulated.py --full     40 to 2,000 samples and 30 to 5,000 features

A fault is named when a finding has its kind and view, lists its samples or features first, and is a warning
(or a note, for the kinds that are never more than that).
"""

import argparse
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.linalg import orth

import factorcheck as fc
from factorcheck.simulation.faults import FAULTS

NOTES = {"inactive_factor", "depth_factor"}
SIGNED, NONNEGATIVE = ("truth", "svd", "scaled_svd", "fit_factors"), ("truth", "sklearn_nmf", "fit_nmf")


def svd(data, rank, losses, standardise=False):
    frames = {view: data.to_frame(view) for view in data.views}
    units = {view: frame.std() if standardise else 1.0 for view, frame in frames.items()}
    joined = pd.concat({view: (frame - frame.mean()) / units[view] for view, frame in frames.items()}, axis=1)
    gaps, filled = joined.isna().to_numpy(), joined.fillna(0.0).to_numpy(copy=True)
    from sklearn.utils.extmath import randomized_svd

    for _ in range(6 if gaps.any() else 1):
        left, singular, right = randomized_svd(filled, rank, n_iter=5, random_state=0)
        filled[gaps] = (left * singular @ right)[gaps]
    loadings = pd.DataFrame(right.T, index=joined.columns)
    return fc.Model(
        pd.DataFrame(left * singular, index=joined.index),
        {view: loadings.loc[view].mul(units[view], axis=0) for view in frames},
        intercepts={view: frame.mean() for view, frame in frames.items()},
    )


def sklearn_nmf(data, rank, losses):
    from sklearn.decomposition import NMF

    joined = pd.concat({view: data.to_frame(view) for view in data.views}, axis=1)
    is_kl = set(losses.values()) == {"kl"}
    settings = {"solver": "mu", "beta_loss": "kullback-leibler", "tol": 1e-5} if is_kl else {}
    nmf = NMF(rank, init="nndsvda", max_iter=300, random_state=0, **settings)
    with warnings.catch_warnings(action="ignore"):
        scores = pd.DataFrame(nmf.fit_transform(joined.to_numpy()), index=joined.index)
    loadings = pd.DataFrame(nmf.components_.T, index=joined.columns)
    by_view = {view: loadings.loc[view] for view in data.views}
    return fc.Model(scores, by_view, loss="kl" if is_kl else "squared", nonnegative=True)


def fit_factors(data, rank, losses):
    groups = "group" if "group" in data.metadata else None
    return fc.fit_factors(data, rank, loss="squared", transform="none", groups=groups, n_starts=1)


FITTERS = {
    "truth": None,
    "svd": svd,
    "scaled_svd": lambda *arguments: svd(*arguments, standardise=True),
    "fit_factors": fit_factors,
    "sklearn_nmf": sklearn_nmf,
    "fit_nmf": lambda data, rank, losses: fc.fit_nmf(data, rank, loss=losses, n_starts=1),
}


def draw_study(fault, seed, full):
    """The arguments of `simulate`, the fitter's name and its surplus rank, drawn from the whole family."""
    rng = np.random.default_rng([seed, *(fault or "").encode()])

    def pick(*options):
        return options[rng.integers(len(options))]

    sizes = (40, 60, 100, 150, 300, 700, 2000) if full else (40, 60, 100, 150, 300)
    n_samples = pick(*(size for size in sizes if size >= 100 or not fault))
    widths = [size for size in (30, 60, 150, 400, 1000, 5000)[: 6 if full else 4] if size * n_samples <= 1e6]
    n_views = pick(2, 3) if fault in ("sample_swap", "weak_sharing", "view_error") else pick(1, 2, 3)
    n_features = [pick(*widths) for _ in range(n_views)]
    if fault == "ordered_region":
        n_features[0] = max(n_features[0], 150)
    kind = "counts" if fault == "mean_variance" else pick("gaussian", "gaussian", "nonnegative", "counts")
    fitter = pick(*(SIGNED if kind == "gaussian" else NONNEGATIVE))
    if fault == "depth_factor":  # A rotation of the factors spreads the depth over several.
        fitter = "truth"
    if fault == "weak_sharing" and fitter == "truth":  # Against the truth, every view is merely shuffled.
        fitter = "fit_factors" if kind == "gaussian" else "fit_nmf"
    types = [kind] * n_views
    if fitter == "truth" and n_views > 1:
        types[-1] = pick(kind, "binary")
    has_gaps = fitter != "sklearn_nmf"
    settings = {
        "n_samples": n_samples,
        "n_features": n_features,
        "rank": pick(2, 3, 5, 8) if min(n_features) > 30 else pick(2, 3, 5),
        "types": types,
        "signal": pick(0.5, 0.6, 0.8) if fault == "sample_swap" else pick(0.3, 0.5, 0.6, 0.8),
        "feature_spread": pick(0.0, 0.3, 0.6),
        "sample_spread": pick(0.0, 0.1, 0.15),
        "tails": pick(np.inf, 5, 3),
        "dispersion": pick(0.0, 0.05, 0.3),
        "missing": pick(0.0, 0.0, 0.1, 0.25) * has_gaps,
        "absent": pick(0.0, 0.0, 0.15) * has_gaps,
        "n_groups": pick(1, 1, 3) if kind == "gaussian" and fitter in ("truth", "fit_factors") else 1,
        "seed": seed,
    }
    return settings, fitter, 0 if fault or fitter == "truth" else pick(0, 0, 1, 2)


def run(fault, seed, full):
    """The simulated study, its check, and a line that describes it."""
    settings, fitter, surplus = draw_study(fault, seed, full)
    fit = FITTERS[fitter] and (lambda data, rank, losses: FITTERS[fitter](data, rank + surplus, losses))
    study = fc.simulate(**settings, faults=[fault] if fault else [], fit=fit)
    with_positions = fault == "ordered_region" or seed % 2
    result = fc.check(study.model, study.data, positions=study.positions if with_positions else None)
    return study, result, f"{fitter}+{surplus} {list(settings.values())}"


def names(finding, planted):
    """Whether a finding names a planted fault."""
    if finding.kind != planted.kind or (finding.level != "warning" and finding.kind not in NOTES):
        return False
    # Between two views, nothing says which holds a swap; and a fit leaves out whichever factor is weakest.
    first = finding.views[: 1 + (finding.kind == "sample_swap")]
    if first and not set(first) & set(planted.views) and finding.kind != "residual_structure":
        return False
    true, listed = (
        (planted.features, finding.features) if planted.features else (planted.samples, finding.samples)
    )
    return len(set(listed[: len(true)]) & set(true)) >= 0.8 * len(true)


def misses_a_factor(study):
    """Whether some direction of the true scores is lost to the fit, which is then not a clean one."""
    true, fitted = (
        orth(scores - scores.mean(axis=0))
        for scores in (study.truth.scores.to_numpy(), study.model.scores.loc[study.truth.samples].to_numpy())
    )
    return fitted.shape[1] < true.shape[1] or np.linalg.svd(true.T @ fitted, compute_uv=False).min() < 0.5


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--full", action="store_true", help="larger studies, and more of them")
    parser.add_argument("--trials", type=int, help="studies for each fault; ten times as many are clean")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=["clean", *FAULTS], default=["clean", *FAULTS])
    parser.add_argument("--explain", action="store_true", help="describe every miss and false warning")
    options = parser.parse_args()
    trials = options.trials or (20 if options.full else 12)
    print(f"{'Fault':<56}{'Kind':<22}{'Named':>9}{'Other warnings':>16}")
    totals = Counter()
    for name in options.only:
        fault, tally, others = None if name == "clean" else name, Counter(), Counter()
        for seed in range(options.first_seed, options.first_seed + trials * (1 if fault else 10)):
            study, result, description = run(fault, seed, options.full)
            kind = FAULTS[fault].kind if fault else None
            stray = [found for found in result.findings if found.level == "warning" and found.kind != kind]
            is_right = (
                any(names(found, study.planted[0]) for found in result.findings) if fault else not stray
            )
            if not fault and misses_a_factor(study):
                tally.update(lossy=1, lossy_warned=bool(stray))
                continue
            tally.update(studies=1, right=is_right, stray=len(stray))
            others.update(found.kind for found in stray)
            if options.explain and (stray or not is_right):
                seen = [found for found in result.findings if found in stray or found.kind == kind]
                listed = "; ".join(f"{f.kind} {f.level[0]} {f.views} {f.effect:.3g}" for f in seen)
                print(f"    {'+' if is_right else '-'} {description}: {listed}")
        count = tally["studies"]
        if fault:
            totals += tally
            row = f"{FAULTS[fault].description:<56}{kind:<22}{tally['right']:>5}/{count:<3}"
            print(f"{row}{tally['stray'] / count:>16.2f}", flush=True)
        else:
            print(f"Clean fits with any warning: {count - tally['right']} of {count} {dict(others)}")
            print(
                f"Fits to clean data that lost a true factor: {tally['lossy']}, {tally['lossy_warned']} "
                "warned",
                flush=True,
            )
    if count := totals["studies"]:
        print(
            f"All faults: {totals['right'] / count:.1%} named, {totals['stray'] / count:.2f} other warnings "
            "each"
        )


if __name__ == "__main__":
    main()
