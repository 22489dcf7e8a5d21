"""Time and peak memory at atlas scale. Each case runs in a process of its own.

    python benchmarks/scale.py FOLDER [CASE ...] [--cells N]

FOLDER receives the simulated counts (4 GB for a million cells), which later runs reuse.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

import factorcheck as fc

GENES, RANK = 20_000, 30


def planted(cells, genes, rank, rng):
    """Scores and loadings; each cell mixes two programs, and each program's loadings add up to 1."""
    loadings = rng.gamma(0.3, size=(genes, rank)) + 1e-3
    scores = np.zeros((cells, rank))
    for _ in range(2):
        scores[np.arange(cells), rng.integers(rank, size=cells)] += rng.gamma(8, 1 / 16, cells)
    return scores, loadings / loadings.sum(axis=0)


def poisson_counts(scores, loadings, rng):
    """Poisson counts with mean `scores @ loadings.T`, drawn read by read."""
    reads = rng.poisson(scores)
    rows = [np.repeat(np.arange(len(scores), dtype=np.int32), own) for own in reads.T]
    columns = [
        rng.permutation(np.repeat(np.arange(len(own), dtype=np.int32), rng.multinomial(len(cells), own)))
        for cells, own in zip(rows, loadings.T, strict=True)
    ]
    entries = np.ones(reads.sum(), np.float32), (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_matrix(entries, shape=(len(scores), len(loadings)))


def in_memory(cells, genes, per_row, rank):
    rng = np.random.default_rng(0)
    scores, loadings = planted(cells, genes, rank, rng)
    return fc.Model(scores * per_row, loadings, loss="kl"), poisson_counts(scores * per_row, loadings, rng)


def write_atlas(folder, cells):
    rng = np.random.default_rng(0)
    scores, loadings = planted(cells, GENES, RANK, rng)
    scores *= 520  # About 500 stored entries a row.
    obs, var = (
        pd.DataFrame(index=[f"{stem}{i}" for i in range(n)]) for stem, n in (("cell", cells), ("gene", GENES))
    )
    fc.Model(pd.DataFrame(scores, obs.index), pd.DataFrame(loadings, var.index), loss="kl").save(
        folder / "model.h5"
    )
    anndata.AnnData(obs=obs, var=var).write_h5ad(folder / "draft.h5ad")
    with h5py.File(folder / "draft.h5ad", "r+") as file:
        file.pop("X", None)
        group = file.create_group("X")
        group.attrs.update(
            {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": (cells, GENES)}
        )
        for name, dtype in (("data", np.float32), ("indices", np.int32)):
            group.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(2**17,))
        pointers = [np.zeros(1, np.int64)]
        for start in range(0, cells, 20_000):
            block, held = poisson_counts(scores[start : start + 20_000], loadings, rng), pointers[-1][-1]
            for name in ("data", "indices"):
                group[name].resize((held + block.nnz,))
                group[name][held:] = getattr(block, name)
            pointers.append(block.indptr[1:] + held)
        group["indptr"] = np.concatenate(pointers)
    (folder / "draft.h5ad").rename(folder / "counts.h5ad")


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def opened(folder):
    return fc.read_model(folder / "model.h5"), fc.read_data(folder / "counts.h5ad", lazy=True)


def tables(model, data):
    """The variance and residual tables, from the two passes that `check` makes for them."""
    from factorcheck.results.residuals.build import residuals_of
    from factorcheck.results.variance.build import variance_of
    from factorcheck.study.prepare import prepare

    study = prepare(model, data)
    for view in study.views.values():
        view.sums.make("components", "before")
    return variance_of(study), residuals_of(study)


def case_read(folder):
    return f"anndata.read_h5ad: {timed(lambda: anndata.read_h5ad(folder / 'counts.h5ad')):.1f} s"


def case_tables(folder):
    model, data = opened(folder)
    calls = {
        "both sets of tables": tables,
        "decompose": fc.decompose,
        "inspect_residuals": fc.inspect_residuals,
    }
    return ", ".join(f"{name}: {timed(lambda c=call: c(model, data)):.1f} s" for name, call in calls.items())


def case_check(folder):
    model, data = opened(folder)
    with tempfile.TemporaryDirectory() as out:
        return f"check, report and tables saved: {timed(lambda: fc.check(model, data).save(out)):.1f} s"


def case_memory(folder):
    model, counts = in_memory(300_000, GENES, 40, 10)
    with tempfile.TemporaryDirectory() as out:
        seconds = timed(lambda: fc.check(model, counts).save(out))
    return f"check and report in memory, 300,000 x 20,000: {seconds:.1f} s"


def case_fit(folder):
    data, start = fc.read_data(folder / "counts.h5ad", lazy=True), time.perf_counter()
    record = fc.fit_nmf(data, RANK, loss="kl").fit
    seconds = time.perf_counter() - start
    return f"fit_nmf: {seconds:.0f} s, {len(record.trace)} iterations, objective {record.trace[-1]:.7g}"


def case_workers(folder):
    from distributed import Client, LocalCluster

    (model, data), seconds = opened(folder), []
    warm_up()
    with fc.options(threads=1):
        thread = timed(lambda: tables(model, data))
    for count in (1, 2):
        settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=count, **settings) as local, Client(local) as client:
            client.run(warm_up)
            seconds.append(timed(lambda: tables(model, data)))
    one, two = seconds
    return f"tables on one thread: {thread:.1f} s, on one worker: {one:.1f} s, on two: {two:.1f} s"


def warm_up():
    import factorcheck

    counts = sparse.csr_array(np.eye(40))
    factorcheck.check(factorcheck.Model(np.ones((40, RANK)), np.ones((40, RANK)), loss="kl"), counts)


def case_factors(folder):
    data, start = opened(folder)[1], time.perf_counter()
    model = fc.fit_factors(data)
    seconds = f"{time.perf_counter() - start:.0f} s ({time.process_time():.0f} s of CPU)"
    return f"fit_factors: {seconds}, {len(model.factors)} factors, {len(model.fit.trace)} iterations"


def wide(width):
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((5, width), np.float32) * (rng.random((5, width)) < 0.3)
    x = np.empty((50, width), np.float32)
    for row in x:
        row[:] = rng.normal(size=5) @ loadings + rng.normal(size=width)
        row[rng.random(width) < 0.01] = np.nan
    start = time.perf_counter()
    rank = len(fc.fit_factors(x).factors)
    return (
        f"fit_factors, 50 x {width:,}, 1% missing: {time.perf_counter() - start:.0f} s, {rank} factors of 5"
    )


def case_wide(folder):
    return wide(300_000)


def case_wider(folder):
    return wide(900_000)


CASES = {name.removeprefix("case_"): case for name, case in globals().items() if name.startswith("case_")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--here", action="store_true", help="run one case in this process")
    given = parser.parse_args()
    if given.here:
        outcome = CASES[given.cases[0]](given.folder)
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
        read = int(Path("/proc/self/io").read_text().split()[1]) / 1e9
        print(f"{outcome}; peak memory {peak:.2f} GB; read {read:.1f} GB", flush=True)
    else:
        given.folder.mkdir(parents=True, exist_ok=True)
        if not (given.folder / "counts.h5ad").exists():
            write_atlas(given.folder, given.cells)
        for name in given.cases:
            subprocess.run([sys.executable, __file__, str(given.folder), name, "--here"], check=True)
