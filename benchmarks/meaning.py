"""What a factor is: the markers of blood cells, false positives among gene sets, and the time for 10,000."""

import numpy as np
import pandas as pd
import real
from scipy import stats
from timing import best_time

import factorcheck as fc

KNOWN_GENES = "CD79A", "GNLY", "S100A8", "CD8B"
HOUSEKEEPING = r"RP[LS]P?\d+[AXY]?|MT-.*|MALAT1|B2M|ACTB|GAPDH|EEF1A1|TMSB4X"


def false_rates(model, data, sets):
    """The share of tests under 0.05: ours, and that of a plain t test on the same loadings."""
    loadings = model.loadings["data"]
    inside = [loadings.index.isin(members) for members in sets.values()]
    plain = [stats.ttest_ind(loadings[own], loadings[~own]).pvalue for own in inside]
    return (fc.enrich(model, data, sets)["p"] < 0.05).mean(), np.mean(np.array(plain) < 0.05)


def regressed(data, scores):
    """The least-squares model of the data on given scores."""
    scores = pd.DataFrame(scores - scores.mean(axis=0), data.index)
    loadings = pd.DataFrame(np.linalg.lstsq(scores, data)[0].T, data.columns)
    return fc.Model(scores, loadings, intercepts=data.mean())


def simulated(seed):
    """Each of 50 sets has a hidden cause of its own, and three fitted factors load on a tenth of the rest."""
    rng = np.random.default_rng(seed)
    loadings = rng.standard_normal((2000, 3)) * (rng.random((2000, 3)) < 0.1)
    values = rng.standard_normal((100, 3)) @ loadings.T + rng.standard_normal((100, 2000))
    values[:, :1500] += 0.4 * rng.standard_normal((100, 50)).repeat(30, axis=1)
    data = pd.DataFrame(values).add_prefix("g")
    sets = {f"set{k}": data.columns[30 * k : 30 * k + 30] for k in range(50)}
    return false_rates(fc.fit_factors(data, 3), data, sets)


def on_kang(seed):
    """The hallmark sets in 200 real cells, against 30 factors whose scores are random."""
    rng, cells = np.random.default_rng(seed), real.cells("kang")
    data = pd.DataFrame(real.log_normalised(cells.X).toarray(), cells.obs_names, cells.var_names)
    data = data.sample(200, random_state=seed).astype(float)
    lines = (real.REAL.parent / "gene_sets" / "hallmark.v7.0.symbols.gmt").read_text().splitlines()
    sets = {name: members for name, _, *members in map(str.split, lines)}
    sets = {name: members for name, members in sets.items() if data.columns.isin(members).sum() >= 3}
    return false_rates(regressed(data, rng.standard_normal((200, 30))), data, sets)


def blood_markers(loss):
    """The best place of four known genes, and each programme's housekeeping genes among its first 15."""
    cells = real.cells("pbmc_facs")
    found = fc.markers(fc.fit_nmf(cells, 10, loss=loss, seed=7), cells)
    found["place"] = found.groupby("factor").cumcount() + 1
    places = {gene: found.loc[found["feature"] == gene, "place"].min() for gene in KNOWN_GENES}
    first = found[found["place"] <= 15]
    housekeeping = first["feature"].str.fullmatch(HOUSEKEEPING).groupby(first["factor"], sort=False).sum()
    listed = ", ".join(f"{gene} {place}" for gene, place in places.items())
    return f"{listed}; housekeeping {housekeeping.tolist()}"


def seconds():
    """10,000 sets of 15 to 200 genes, and 30 factors of 500 samples by 20,000 genes."""
    rng = np.random.default_rng(0)
    genes = pd.Index([f"g{j}" for j in range(20_000)])
    scores, loadings = rng.standard_normal((500, 30)), pd.DataFrame(rng.standard_normal((20_000, 30)), genes)
    data = pd.DataFrame(scores) @ loadings.T + rng.standard_normal((500, 20_000))
    sets = {f"set{k}": list(genes[rng.integers(0, 20_000, rng.integers(15, 200))]) for k in range(10_000)}
    model = fc.Model(scores, loadings)
    return best_time(lambda: fc.enrich(model, data, sets), repeats=2)[0]


if __name__ == "__main__":
    for loss in ("kl", "negative_binomial"):
        print(f"pbmc_facs, rank 10, {loss}: {blood_markers(loss)}")
    for case in (simulated, on_kang):
        ours, plain = np.mean([case(seed) for seed in range(100, 105)], axis=0)
        print(f"{case.__name__}: p < 0.05 in {ours:.1%} of null tests; a plain t test, {plain:.1%}")
    print(f"10,000 sets x 30 factors: {seconds():.2f} s")
