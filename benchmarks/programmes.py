"""NMF of real counts: the KL optimum, cell types, batches, consensus and imputation.

    python benchmarks/programmes.py [--only CASE ...] [--cnmf PYTHON] [--cache FOLDER]

PYTHON is an interpreter that has cNMF. Its run is kept in FOLDER, and is not repeated.
"""

import argparse
import json
import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import real
from sklearn.neighbors import KNeighborsClassifier
from timing import best_time, report

import factorcheck as fc

RANK, SEEDS, STARTS = 10, range(5), 20
#: cNMF's steps with its defaults: squared error on 2,000 overdispersed genes, each divided by its spread.
CNMF = f"""
import json, sys, time
from cnmf import cNMF
run = cNMF(output_dir=sys.argv[1], name="run")
run.prepare(sys.argv[1] + "/counts.h5ad", components=[{RANK}], n_iter={STARTS}, seed=1)
start, used = time.perf_counter(), time.process_time()
run.factorize()
run.combine()
run.consensus({RANK}, density_threshold=2.0, show_clustering=False)
times = {{"seconds": time.perf_counter() - start, "processor": time.process_time() - used}}
json.dump(times, open(sys.argv[1] + "/times.json", "w"))
"""


def listed(values, digits=3):
    return ", ".join(f"{value:,.{digits}f}" for value in values)


def optimum(_):
    cells = real.cells("pbmc_facs")
    fc.fit_nmf(cells[:300], RANK, loss="kl", max_iterations=2)
    runs = [best_time(lambda s=seed: fc.fit_nmf(cells, RANK, loss="kl", seed=s), 1, False) for seed in SEEDS]
    losses = [fc.inspect_residuals(model, cells).views["divergence"].item() for _, model in runs]
    print(f"pbmc_facs, KL divergence (goal: at most 5,116,000): {listed(losses, 0)}")
    print(f"  yardsticks (goal: 0.8): {listed((seconds / real.yardstick() for seconds, _ in runs), 2)}")


def types(_):
    cases = ("kang", "celltype", 0.89), ("pbmc_facs", "celltype", 0.87), ("olfactory_bulb", "layer", "none")
    for name, column, goal in cases:
        cells = real.cells(name)
        usages = (fc.fit_nmf(cells, RANK, seed=seed).usages for seed in SEEDS)
        found = [real.cell_type_accuracy(own, cells.obs[column]) for own in usages]
        print(f"{name}, cell types from usages (goal: {goal}): {listed(found)}; mean {np.mean(found):.3f}")


def batches(_):
    cells = real.cells("kang")
    is_control, labels = (cells.obs["condition"] == "ctrl").to_numpy(), cells.obs["celltype"].to_numpy(str)
    for groups in (None, "sample"):
        found = []
        for seed in SEEDS:
            usages = fc.fit_nmf(cells, RANK, groups=groups, seed=seed).usages.to_numpy()
            vote = KNeighborsClassifier(15).fit(usages[is_control], labels[is_control])
            found.append(vote.score(usages[~is_control], labels[~is_control]))
        print(f"kang, control to stimulated, groups={groups}: {listed(found)}; mean {np.mean(found):.3f}")


def consensus(arguments):
    import anndata

    folder = arguments.cache
    if not (folder / "times.json").exists():
        if arguments.cnmf is None:
            print("consensus: pass --cnmf, since the genes are those that cNMF chooses")
            return
        folder.mkdir(parents=True, exist_ok=True)
        real.cells("pbmc_facs").write_h5ad(folder / "counts.h5ad")
        subprocess.run([arguments.cnmf, "-c", CNMF, folder], check=True, capture_output=True)
    peer = json.loads((folder / "times.json").read_text())
    scaled = anndata.read_h5ad(folder / "run/cnmf_tmp/run.norm_counts.h5ad")
    ours, model = best_time(lambda: fc.fit_nmf(scaled, RANK, loss="squared", consensus=STARTS), repeats=1)
    other = fc.fit_nmf(scaled, RANK, loss="squared", consensus=STARTS, seed=1)
    # On a busy machine the peer's wall time flatters us, so its processor time caps it.
    report("consensus of 20, against cNMF (goal: 15x)", ours, min(peer.values()))
    print(
        f"  cosines of two seeds (goal: nine at 0.9): {listed(fc.match_signatures(model, other)['cosine'])}"
    )
    print(f"  support: {listed(model.support, 2)}")


def imputation(_):
    print("imputed counts, RMS error over the means' (goal: 0.6), median and worst of ten seeds")
    for (n_rows, n_columns), dispersion in product(((300, 200), (60, 40)), (0.2, 0.5, 2)):
        ratios = {"auto": [], "kl": [], "squared": []}
        for seed in range(100, 110):
            random = np.random.default_rng(seed)
            scores = random.gamma(0.5, 1, (n_rows, 5)) * random.lognormal(0, 0.5, (n_rows, 1))
            mean = scores @ (random.gamma(0.5, 1, (5, n_columns)) * random.lognormal(0, 1, n_columns))
            gaps = random.random(mean.shape) < 0.1
            x = np.where(gaps, np.nan, random.poisson(random.gamma(1 / dispersion, dispersion * mean)))
            null = np.linalg.norm((np.nanmean(x, axis=0) - mean)[gaps])
            for loss, own in ratios.items():
                imputed = fc.impute(fc.fit_nmf(x, 5, loss=loss), x)["data"].to_numpy()
                own.append(np.linalg.norm((imputed - mean)[gaps]) / null)
        found = "; ".join(
            f"{loss} {np.median(own):.2f}, worst {max(own):.2f}" for loss, own in ratios.items()
        )
        print(f"  {n_rows} x {n_columns}, dispersion {dispersion}: {found}")


CASES = {case.__name__: case for case in (optimum, types, batches, consensus, imputation)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cnmf")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "factorcheck-cnmf")
    given = parser.parse_args()
    for name in given.only:
        CASES[name](given)
