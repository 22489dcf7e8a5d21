"""Every main call through every kind of input, to show any that is out of line with its neighbours."""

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

RANK = 12


def inputs(x, folder):
    """The same counts in each form that users hold them."""
    frame = pd.DataFrame(np.asfortranarray(x)).rename(index="s{}".format, columns="g{}".format)
    cells = anndata.AnnData(sparse.csr_matrix(x, dtype="f"), obs=frame[[]], var=frame.T[[]])
    cells.write_h5ad(folder / "x.h5ad")
    return {
        "array": x,
        "array, 10% missing": np.where(np.random.default_rng(1).random(x.shape) < 0.1, np.nan, x),
        "DataFrame": frame,
        "CSC": sparse.csc_array(x),
        "AnnData, CSR": cells,
        "h5ad, lazy": fc.read_data(folder / "x.h5ad", lazy=True),
    }


def milliseconds(call, *arguments):
    return round(1000 * best_time(partial(call, *arguments), repeats=1)[0])


def command(*arguments):
    return milliseconds(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))


def by_interface(n, p, folder):
    rng = np.random.default_rng(0)
    scores, loadings = rng.gamma(0.5, size=(n, RANK)), rng.gamma(0.5, 0.1, size=(p, RANK))
    x = rng.poisson(scores @ loadings.T).astype(float)
    squared, kl = fc.Model(scores, loadings), fc.Model(scores, loadings, loss="kl")
    calls = {
        "decompose": partial(fc.decompose, squared),
        "residuals": partial(fc.inspect_residuals, squared),
        "check": partial(fc.check, squared),
        "check, KL": partial(fc.check, kl),
        "project": partial(fc.project, squared),
        "project, KL": partial(fc.project, kl),
        "fit_nmf": partial(fc.fit_nmf, rank=RANK),
        "fit_nmf, KL": partial(fc.fit_nmf, rank=RANK, loss="kl"),
        "fit_factors": partial(fc.fit_factors, rank=RANK),
    }
    table = {
        form: {name: milliseconds(call, data) for name, call in calls.items()}
        for form, data in inputs(x, folder).items()
    }
    print(f"\n{n:,} x {p:,} counts, {np.mean(x > 0):.0%} non-zero, rank {RANK}, in milliseconds")
    print(pd.DataFrame(table).T.to_string())
    losses = {
        "squared": ("squared", None, x), "kl": ("kl", None, x), "is": ("is", None, x + 1), "1.5": (1.5, None,
        x), "bernoulli": ("bernoulli", None, np.sign(x)), "poisson": ("poisson", "log", x),
    }  # fmt: skip
    for name, (loss, link, data) in losses.items():
        model = fc.Model(scores, loadings, loss=loss, link=link)
        times = (
            f"{call.__name__} {milliseconds(call, model, data)}"
            for call in (fc.decompose, fc.inspect_residuals)
        )
        print(f"  loss {name}: {', '.join(times)}")
    kl.save(folder / "model.h5")
    check = "-m", "factorcheck", "check", folder / "model.h5", folder / "x.h5ad"
    print(
        f"  factorcheck check: {command(*check)}; with -o: {command(*check, '-o', folder / 'out')}",
        flush=True,
    )


if __name__ == "__main__":
    helped, imported = command("-m", "factorcheck", "--help"), command("-c", "import pandas")
    print(f"factorcheck --help: {helped} ms, {helped / imported:.2f} of the time of `import pandas`")
    for shape in ((120, 400), (2500, 3000)):
        with TemporaryDirectory() as scratch:
            by_interface(*shape, Path(scratch))
