"""Times `factorcheck demo` in a new process: first with empty caches, then again.

The goals are under 30 s the first time, compilation included, and under 5 s after.
`--full` adds the page of a large sparse study, beside the check that it shows.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from timing import best_time

import factorcheck as fc


def time_demo(scratch):
    caches = {"NUMBA_CACHE_DIR": "numba", "XDG_CACHE_HOME": "user", "PYTHONPYCACHEPREFIX": "bytecode"}
    environment = os.environ | {name: str(scratch / folder) for name, folder in caches.items()}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def run(*arguments):
        subprocess.run(
            [sys.executable, *arguments], env=environment, cwd=scratch, check=True, capture_output=True
        )

    # pip compiles bytecode when it installs, so that is no part of a first run.
    run("-c", "import factorcheck as fc, jinja2, numba, scipy.cluster, scipy.stats; fc.check, fc.fit_factors")
    for case, repeats, goal in (("first run", 1, 30), ("later runs", 3, 5)):
        seconds, _ = best_time(lambda: run("-m", "factorcheck", "demo"), repeats, warm_up=False)
        print(f"demo, {case:<12} {seconds:6.2f} s   {seconds / goal:.2f} of the {goal} s goal", flush=True)
    print(f"its page: {(scratch / 'factorcheck-demo' / 'report.html').stat().st_size / 1e6:.2f} MB")


def time_large_page(n_samples=200_000, n_features=2000, rank=20):
    rng = np.random.default_rng(0)
    counts = sparse.random_array(
        (n_samples, n_features),
        density=0.05,
        format="csr",
        rng=rng,
        data_sampler=lambda size: 1.0 + rng.poisson(1, size),
    )
    model = fc.Model(rng.random((n_samples, rank)), rng.random((n_features, rank)) * 0.4 / rank, loss="kl")
    checking, result = best_time(lambda: fc.check(model, counts), 1)
    seconds, page = best_time(result.to_html, 1, warm_up=False)
    print(
        f"page of {n_samples:,} x {n_features:,}: {seconds:.2f} s, {seconds / checking:.2f} of its check, "
        f"{len(page.encode()) / 1e6:.2f} MB"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        time_demo(Path(folder))
    if "--full" in sys.argv:
        time_large_page()
