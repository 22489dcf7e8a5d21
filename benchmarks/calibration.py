"""How far the findings can be trusted, measured on real data.

    draws    fits of real counts, thinned to a share of zeros: how many of their own draws get a warning
    studies  the same for each real study as it is
    faults   faults planted in the real matrices and in draws: how many are named
    power    the stated power for noisy samples and features, beside those that are named
    swaps    the stated power of the swap check, beside the swaps that it finds
    novel    a cell type that the reference lacks
    holdouts a random 30% of each real set, checked on the default fits of the rest
    space    spatial misfit, with true and with shuffled coordinates

Each part takes one to five minutes; --trials and --studies shorten it.
"""

import argparse
from collections import Counter
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import real
from scipy import sparse
from scipy.optimize import brentq
from studies import RAW, STUDIES, fitted

import factorcheck as fc
from factorcheck.checks.swaps import find_swaps

#: For each loss: what is made of thinned counts, and its fitter.
LOSSES = {
    "squared": (np.log1p, fc.fit_factors),
    "kl": (np.asarray, fc.fit_nmf),
    "poisson": (np.asarray, fc.fit_factors),
    "negative_binomial": (np.asarray, fc.fit_factors),
    "bernoulli": (np.sign, fc.fit_factors),
    "is": (lambda counts: counts + 0.5, fc.fit_nmf),
}
ZEROS, SIZES = (0.0, 0.5, 0.8, 0.97), (10, 100, 1000, 100_000)
SOURCES = "pbmc_facs", "citeseq", "olfactory_bulb", "kang"
RANK, GENES, CELLS = 4, 150, 1500
cells = cache(real.cells)


def warned(result):
    return [finding for finding in result.findings if finding.level == "warning"]


@cache
def variable_genes(source, among):
    """The counts of the genes that vary most, beyond depth, among so many of the commonest."""
    if source == "citeseq":
        counts = sparse.csr_array(real.tables(source, "rna")["rna"].to_numpy())
    else:
        counts = sparse.csr_array(cells(source).X)
    counts = counts[:, np.argsort(-(counts > 0).sum(axis=0), kind="stable")[:among]].toarray()
    by_depth = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    spread = np.square(counts - by_depth).sum(axis=0) / np.square(by_depth).sum(axis=0)
    return counts[:, np.argsort(-spread)[:GENES]].astype(int)


def thinned(source, n_cells, zeros, rng):
    """Cells with reads dropped at random until that share is 0, or as near as can be."""
    counts = variable_genes(source, 4 * GENES if zeros else GENES)
    counts = counts[rng.choice(len(counts), n_cells, replace=len(counts) < n_cells)]
    if np.mean(counts == 0) >= zeros:
        return counts.astype(float)
    kept = brentq(lambda rate: np.mean((1 - rate) ** counts) - zeros, 1e-9, 1)
    return rng.binomial(counts, kept).astype(float)


def fit_of_thinned(source, loss, zeros, rng):
    """A model, its data and its rank. Draws without a factor are noise, so sparse fits get more cells."""
    form, fitter = LOSSES[loss]
    for n_cells in (CELLS, 4 * CELLS, 16 * CELLS):
        counts = thinned(source, n_cells, zeros, rng)
        values = form(counts[counts.any(axis=1)][:, counts.any(axis=0)])
        model = fitter(values, RANK, loss=loss, n_starts=1)
        if rank := np.count_nonzero(model.loadings[model.views[0]].any()):
            break
    return model, values, rank


def resized(model, values, size, rng):
    """The model and data of so many samples, taken with replacement only if there are too few."""
    rows = rng.choice(len(values), size, replace=size > len(values))
    sizes = {view: own.to_numpy()[rows] for view, own in model.size_factors.items()}
    return model.with_terms(scores=model.scores.to_numpy()[rows], size_factors=sizes), values[rows]


def report_draws(options):
    print(f"Draws of {options.source} with a warning. Each is checked with its true parameters", end="")
    print(", or refitted." if options.refit else ".")
    print(f"{'loss':<19}{'zeros':>6}{'rank':>5}" + "".join(f"{size:>10,}" for size in options.sizes))
    rng = np.random.default_rng(options.seed)
    for (loss, (_, fitter)), zeros in product(LOSSES.items(), options.zeros):
        if loss not in options.losses or (loss == "is" and zeros) or (loss == "bernoulli" and not zeros):
            continue
        model, values, rank = fit_of_thinned(options.source, loss, zeros, rng)
        line, kinds = "", Counter()
        for size in options.sizes:
            trials, hits = options.trials if size <= CELLS else max(options.trials // 20, 1), 0
            for _ in range(trials):
                own, taken = resized(model, values, size, rng)
                draw = fc.replicate(own, taken, seed=int(rng.integers(2**31)))
                if options.refit:
                    own = fitter(draw, min(RANK, size // 4), loss=loss, n_starts=1)
                found = warned(fc.check(own, draw))
                hits += bool(found)
                kinds.update({finding.kind for finding in found})
            line += f"{f'{hits}/{trials}':>10}"
        print(f"{loss:<19}{np.mean(values == 0):>6.0%}{rank:>5}{line}  {dict(kinds) or ''}", flush=True)


def report_studies(options):
    print(f"{'study':<16}{'draws warned':>13}  their warnings; the real data's")
    for name in options.studies:
        model, data = fitted(name)
        seeds = range(options.seed, options.seed + options.trials)
        found = [warned(fc.check(model, fc.replicate(model, data, seed=seed))) for seed in seeds]
        kinds = Counter(finding.kind for own in found for finding in own)
        on_real = [finding.kind for finding in warned(fc.check(model, data))]
        print(
            f"{name:<16}{f'{sum(map(bool, found))}/{len(found)}':>13}  {dict(kinds)}; {on_real}", flush=True
        )


class Victim:
    """One view's values, in which a fault is planted after the fit. Each method gives the ids to name."""

    def __init__(self, model, frame, view, rng):
        self.frame, self.rng = frame, rng
        self.values = frame.to_numpy(copy=True)
        self.fit = model.fitted(view).loc[frame.index, frame.columns].to_numpy()
        self.noise = np.nanstd(self.values - self.fit, axis=0)
        self.rows = np.flatnonzero(np.isfinite(self.values).mean(axis=1) > 0.5)
        self.columns = rng.permutation(
            np.flatnonzero(np.mean(np.nan_to_num(self.values) != 0, axis=0) > 0.2)
        )[:5]
        self.is_counts, self.is_positive = np.nanmax(self.values % 1) == 0, np.nanmin(self.values) >= 0

    def result(self):
        values = np.maximum(self.values, 0) if self.is_positive else self.values
        return pd.DataFrame(
            values.round() if self.is_counts else values, self.frame.index, self.frame.columns
        )

    def scale_mismatch(self):
        self.values *= 3

    def row_order(self):
        self.values[self.rows] = self.values[self.rng.permutation(self.rows)]

    def missing_intercept(self):
        self.values += self.rng.uniform(1, 3, len(self.noise)) * np.nanstd(self.values, axis=0)

    def sample_concentration(self):
        row = self.rng.choice(self.rows)
        self.values[row] = self.fit[row] + 3 * (self.values[row] - self.fit[row])
        return self.frame.index[[row]]

    def feature_bias(self):
        shift = self.noise[self.columns]
        self.values[:, self.columns] += np.ceil(shift) if self.is_counts else shift
        return self.frame.columns[self.columns]

    def feature_misfit(self):
        size = 10 * np.maximum(self.noise[self.columns], np.median(self.noise))
        values = self.values[:, self.columns]
        if self.is_positive:  # Noise that is cut off at 0 would be a bias.
            variance = np.minimum(size / np.nanmean(values, axis=0), 2) ** 2
            self.values[:, self.columns] *= self.rng.gamma(1 / variance, variance, values.shape)
        else:
            self.values[:, self.columns] += size * self.rng.standard_normal(values.shape)
        return self.frame.columns[self.columns]

    def residual_structure(self, batch):
        """A batch that moves each feature by about one residual SD, or by about half of its count."""
        steps = np.outer(batch.loc[self.frame.index] - 0.5, self.rng.standard_normal(len(self.noise)))
        if self.is_counts:
            kept = self.rng.binomial(np.nan_to_num(self.values).astype(int), np.exp(np.minimum(steps, 0)))
            self.values = kept + self.rng.poisson(self.fit * np.expm1(np.maximum(steps, 0))) + 0 * self.values
        else:
            self.values += 1.5 * steps * self.noise


FAULTS = "scale_mismatch row_order missing_intercept sample_concentration feature_bias feature_misfit"
FAULTS = [*FAULTS.split(), "residual_structure"]


class Trials:
    """Plants faults in the views of a study that hold amounts, and says whether they are named."""

    def __init__(self, model, data, rng, explain):
        self.model, self.rng, self.explain = model, rng, explain
        self.frames = {view: data.to_frame(view) for view in data.views}
        self.views = [view for view, own in self.frames.items() if own.stack().nunique() > 2]
        self.batch = pd.Series(rng.permutation(len(data.samples)) % 2, data.samples, name="planted")
        #: By (kind, view), as stated before anything is planted. NaN for a check that states none.
        self.power = fc.check(model, data).checks.set_index(["kind", "view"])["power"]

    def is_named(self, kind, view):
        """A warning of the right kind about the view, with four in five of the planted ids."""
        victim = Victim(self.model, self.frames[view], view, self.rng)
        ids = getattr(victim, kind)(*[self.batch] * (kind == "residual_structure"))
        result = fc.check(self.model, self.frames | {view: victim.result()}, metadata=self.batch.to_frame())
        found = [own for own in warned(result) if own.kind == kind and view in own.views]
        named = {name for own in found for name in (*own.samples, *own.features)}
        hit = bool(found) and (ids is None or np.isin(ids, list(named)).mean() >= 0.8)
        if self.explain and not hit:
            seen = [(own.kind, own.level) for own in result.findings if view in own.views]
            print(f"  missed {kind} in {view}: {seen}", flush=True)
        return hit


def report_faults(options):
    records, rng = [], np.random.default_rng(options.seed)
    for name, trial, source in product(options.studies, range(options.trials), ("real", "draws")):
        model, data = fitted(name)
        if source == "draws":
            data = fc.replicate(model, data, seed=options.seed + trial)
        if options.explain:
            print(name, source)
        trials = Trials(model, data, rng, options.explain)
        for kind in FAULTS:
            view = trials.views[rng.integers(len(trials.views))]
            hit, is_weak = trials.is_named(kind, view), trials.power.get((kind, view), np.nan) <= 0.5
            columns = [source] if is_weak else [source, f"{source}, without low power"]
            records += [(row, column, hit) for row in (kind, "all") for column in columns]
    hits = pd.DataFrame(records, columns=["fault", "in", "hit"]).groupby(["fault", "in"])["hit"]
    print(hits.agg(lambda own: f"{own.sum()}/{len(own)}").unstack().loc[[*FAULTS, "all"]].to_string())


def report_power(options):
    print(f"{'':<29}{'noisy sample':>14}{'noisy features':>16}")
    print(f"{'study':<16}{'view':<13}{'stated':>7}{'found':>7}{'stated':>9}{'found':>7}")
    rng = np.random.default_rng(options.seed)
    for name in options.studies:
        trials = Trials(*fitted(name), rng, options.explain)
        for view in trials.views:
            line = f"{name:<16}{view:<11}"
            for kind in ("sample_concentration", "feature_misfit"):
                found = np.mean([trials.is_named(kind, view) for _ in range(options.trials)])
                line += f"{trials.power[kind, view]:>9.0%}{found:>7.0%}"
            print(line, flush=True)


def report_swaps(options):
    """Only the other views may show a swap, as if it had been made before the fit. That saves the refits."""
    print(f"{'study':<16}{'view':<13}{'stated':>7}{'SD':>7}{'found':>7}")
    rng = np.random.default_rng(options.seed)
    for name in options.studies:
        model, data = fitted(name)
        frames = {view: data.to_frame(view) for view in data.views}
        by_seed = (find_swaps(fc.inspect_residuals(model, data), seed=seed)[1] for seed in range(10))
        stated = pd.DataFrame([{own.view: own.power for own in outcomes} for outcomes in by_seed])
        for view, frame in frames.items() if len(frames) > 1 else ():
            found = 0
            for _ in range(options.trials):
                one, other = rng.choice(frame.dropna(how="all").index, 2, replace=False)
                swapped = frames | {view: frame.rename({one: other, other: one})}
                named, _ = find_swaps(fc.inspect_residuals(model, swapped), confirm=lambda *_: False)
                found += {one, other} in (set(own.samples) for own in named)
            figures = stated[view].mean(), stated[view].std(), found / options.trials
            print(f"{name:<16}{view:<13}" + "".join(f"{own:>7.0%}" for own in figures), flush=True)


#: By set: the column of types, and the rank of its references.
TYPES = {"pbmc_facs": ("subpop", 6), "kang": ("celltype", 8), "olfactory_bulb": ("layer", 4)}
FITTERS = {
    "kl": partial(fc.fit_nmf, loss="kl"),
    "nmf": fc.fit_nmf,
    "factors": partial(fc.fit_factors, n_starts=1),
}


def mappings(name, rng):
    """A label, and which samples are the reference, are new, and are of a type that the reference lacks."""
    about = cells(name).obs
    types, nothing = about[TYPES[name][0]], np.zeros(len(about), bool)
    for kind in types.unique():
        is_novel = (types == kind).to_numpy()
        is_new = rng.random(len(about)) < np.where(is_novel, min(150, len(about) / 12) / is_novel.sum(), 0.3)
        yield kind, ~is_new & ~is_novel, is_new, is_novel
    is_new = rng.random(len(about)) < 0.3
    yield "none", ~is_new, is_new, nothing
    for donor in about["donor"].unique() if "donor" in about else ():
        is_new = (about["donor"] == donor).to_numpy()
        yield f"none; donor {donor} is new", ~is_new, is_new, nothing
        for kind in [*types.unique(), "none"]:
            is_novel = (types == kind).to_numpy()
            yield f"{kind}; group {donor} is new", ~is_new & ~is_novel, is_new, is_novel


def report_novel(options):
    """The last column maps the left-out type without any known samples beside it."""
    from sklearn.metrics import roc_auc_score

    def mapped(model, new):
        result = fc.check_new(model, new, groups=None if model.groups is None else "donor")
        named = [s for own in result.findings if own.kind == "novel_samples" for s in own.samples]
        return result, new.obs_names.isin(named)

    print(f"{'left out':<44}{'AUC: excess':>12}{'novelty':>8}{'named':>7}{'known':>7}{'alone':>7}  warnings")
    for name in options.sets:
        counts, rng = cells(name), np.random.default_rng(options.seed)
        for label, is_reference, is_new, is_novel in mappings(name, rng):
            settings = {"seed": options.seed, "groups": "donor" if "group" in label else None}
            model = FITTERS[options.fitter](counts[is_reference].copy(), TYPES[name][1], **settings)
            (result, named), truth = mapped(model, counts[is_new].copy()), is_novel[is_new]
            line = f"{'':>27}{named.mean():>7.1%}{'':>7}"
            if truth.any():
                table = result.residuals.samples.droplevel("view").loc[counts.obs_names[is_new]]
                excess, novelty = (
                    roc_auc_score(truth, own) if own.notna().all() else np.nan
                    for own in (table["excess"], table["novelty"])
                )
                alone = mapped(model, counts[is_new & is_novel].copy())[1].mean()
                line = f"{excess:>12.2f}{novelty:>8.2f}{named[truth].mean():>7.0%}"
                line += f"{named[~truth].mean():>7.1%}{alone:>7.0%}"
            print(f"{f'{name}: {label}':<44}{line}  {[own.kind for own in warned(result)]}", flush=True)


def report_holdouts(options):
    """A sample that is named in many splits is likely to be odd, so the names are given too."""
    print(f"{'set':<19}{'fitter':<9}{'warned':>7}  warnings")
    for name, fitter in product(options.cohorts, ("factors", "nmf")):
        views = {
            view: own for view, own in RAW[name]().items() if fitter == "factors" or own.min().min() >= 0
        }
        if not views:
            continue
        ids = np.unique(np.concatenate([own.index for own in views.values()]))
        hits, kinds = 0, Counter()
        for seed in range(options.seed, options.seed + options.trials):
            held = np.random.default_rng(seed).choice(ids, round(0.3 * len(ids)), replace=False)
            known = {view: own.drop(held, errors="ignore") for view, own in views.items()}
            model = fc.fit_factors(known) if fitter == "factors" else fc.fit_nmf(known, 5)
            result = fc.check_new(model, {view: own[own.index.isin(held)] for view, own in views.items()})
            hits += result.has_warnings
            kinds.update({" ".join((own.kind, *own.samples[:1])) for own in warned(result)})
            kinds.update(result.notes.query("level == 'warning'")["topic"])
        print(f"{name:<19}{fitter:<9}{f'{hits}/{options.trials}':>7}  {dict(kinds) or ''}", flush=True)


def report_space(options):
    counts, rng = cells("olfactory_bulb"), np.random.default_rng(options.seed)
    places = pd.DataFrame(counts.obsm["spatial"], counts.obs_names)
    for rank in (1, 2, 3, 6, 12):
        model = fc.fit_nmf(counts, rank, loss="kl", seed=options.seed)

        def patterns(coordinates, model=model):
            found = fc.check(model, counts, coordinates=coordinates).findings
            return [f"{own.level}, I = {own.effect:.2f}" for own in found if own.kind == "sample_pattern"]

        shuffled = sum(
            bool(patterns(places.set_axis(rng.permutation(places.index)))) for _ in range(options.trials)
        )
        print(f"rank {rank}: {patterns('spatial')}; in {shuffled} of {options.trials} shuffles", flush=True)


PARTS = {
    "draws": (report_draws, 20),
    "studies": (report_studies, 10),
    "faults": (report_faults, 1),
    "power": (report_power, 10),
    "swaps": (report_swaps, 100),
    "novel": (report_novel, 1),
    "holdouts": (report_holdouts, 5),
    "space": (report_space, 10),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--trials", type=int, help="repeats for each row")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--source", choices=SOURCES, default=SOURCES[0])
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=list(LOSSES))
    parser.add_argument("--zeros", nargs="+", type=float, default=ZEROS)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--sets", nargs="+", choices=TYPES, default=list(TYPES), help="for novel")
    parser.add_argument("--cohorts", nargs="+", choices=RAW, default=list(RAW), help="for holdouts")
    parser.add_argument("--fitter", choices=FITTERS, default="kl", help="for novel")
    parser.add_argument("--refit", action="store_true", help="refit each draw before it is checked")
    parser.add_argument("--explain", action="store_true", help="describe each missed fault")
    options = parser.parse_args()
    for part in options.only:
        report, trials = PARTS[part]
        report(argparse.Namespace(**vars(options) | {"trials": options.trials or trials}))
        print()


if __name__ == "__main__":
    main()
