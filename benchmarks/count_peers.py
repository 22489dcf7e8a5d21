"""Fit `glmpca` and MOFA-FLEX to real counts with a tenth of the entries hidden, for `counts.py --peers`.

    python benchmarks/count_peers.py FOLDER [PEER ...] [--set NAME]

It takes minutes, and runs in an environment with those two packages. It does not import factorcheck.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import real

RANK, EPOCHS, MOST_GENES = 10, 2000, 2000


def hidden_tenth(name):
    """The dense counts of a set's most often seen genes, and a mask that is True at the entries to hide."""
    counts = real.cells(name).X.toarray().astype(float)
    counts = counts[:, np.sort(np.argsort(-(counts > 0).sum(axis=0), kind="stable")[:MOST_GENES])]
    return counts, np.random.default_rng(0).random(counts.shape) < 0.1


def depth_baseline(counts, hidden):
    """Size factors times feature rates, from the entries that are not hidden."""
    seen, sizes = np.where(hidden, 0, counts), np.ones(len(counts))
    for _ in range(10):
        rates = seen.sum(axis=0) / (sizes @ ~hidden)
        sizes = seen.sum(axis=1) / (~hidden @ rates)
    return np.outer(sizes, rates)


def glmpca(counts, hidden, family):
    """It takes no gaps, so its gradient and information are set to 0 at the hidden entries."""
    from glmpca import glmpca as peer

    class Masked(peer.GlmpcaFamily):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            whole = self.infograd
            self.infograd = lambda *given: {key: own * ~hidden.T for key, own in whole(*given).items()}

    baseline, original, peer.GlmpcaFamily = depth_baseline(counts, hidden), peer.GlmpcaFamily, Masked
    sizes = baseline.mean(axis=1)
    np.random.seed(0)  # noqa: NPY002 - its only source of random numbers
    found = peer.glmpca(np.where(hidden, baseline, counts).T, RANK, fam=family, sz=sizes)
    peer.GlmpcaFamily = original
    return sizes[:, None] * np.exp(found["factors"] @ found["loadings"].T + found["coefX"][:, 0])


def mofaflex(counts, hidden):
    import anndata
    import mofaflex as peer

    seen = np.where(hidden, np.nan, counts).astype(np.float32)
    cells = anndata.AnnData(seen)
    model = peer.MOFAFLEX(
        {"group": {"view": cells}},
        peer.DataOptions(plot_data_overview=False),
        peer.ModelOptions(n_factors=RANK, likelihoods="NegativeBinomial"),
        peer.TrainingOptions(device="cpu", max_epochs=EPOCHS, lr=0.01, seed=1, save_path=False),
    )
    scores = model.get_factors()["group"].loc[cells.obs_names].to_numpy()
    loadings = model.get_weights()["view"][cells.var_names].to_numpy()
    return np.maximum(scores @ loadings, 0) * np.nanmean(seen, axis=1, keepdims=True)


PEERS = {
    "glmpca-poisson": lambda *given: glmpca(*given, "poi"),
    "glmpca-nb": lambda *given: glmpca(*given, "nb"),
    "mofaflex": mofaflex,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("peers", nargs="*", default=list(PEERS))
    parser.add_argument("--set", default="kang", choices=["kang", "olfactory_bulb", "pbmc_facs"])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    counts, hidden = hidden_tenth(arguments.set)
    for peer in arguments.peers:
        start, cpu = time.perf_counter(), time.process_time()
        means = PEERS[peer](counts, hidden)[hidden]
        seconds = {"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu}
        np.savez(arguments.folder / f"{arguments.set}.{peer}.npz", means=means, **seconds)


if __name__ == "__main__":
    main()
