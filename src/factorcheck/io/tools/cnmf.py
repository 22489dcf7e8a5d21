"""A cNMF run folder. Only text, h5ad and plain arrays are read: the labels in its npz files are pickles."""

import re
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing, require_choice
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.io import files
from factorcheck.io.data import load_data
from factorcheck.io.found import Expected
from factorcheck.io.tools.estimators import NMF_LOSSES
from factorcheck.io.tools.factor_tables import read_numbers
from factorcheck.matrix.blocks import Blocks, Partial
from factorcheck.model.data import UNNAMED, Data
from factorcheck.model.model import Model
from factorcheck.model.records import Origin
from factorcheck.study.normalised import raw_totals, scale_genes
from factorcheck.study.pairing import align
from factorcheck.study.stored_fit import StoredFit, squares_about_intercepts

_USAGES = re.compile(r"(?P<run>.+)\.usages\.(?P<tag>k_(?P<rank>\d+)\.dt_(?P<threshold>\w+))\.consensus\.txt")
_PAIRINGS = {
    "tpm": "The saved usages are paired with gene_spectra_tpm, against the TPM of the selected genes, each "
    "over its standard deviation. cNMF refitted them to that matrix; with the consensus spectra they do not "
    "reconstruct the counts.",
    "saved": "The saved usages are paired with the consensus spectra, against norm_counts: the counts of the "
    "selected genes, each over its standard deviation.",
    "counts": "The usages were refitted to the consensus spectra by non-negative least squares, against "
    "norm_counts: the counts of the selected genes, each over its standard deviation.",
}


@dataclass(frozen=True)
class _Solution:
    folder: Path
    run: str
    tag: str
    rank: str
    threshold: str

    def table(self, kind: str, ending: str) -> pd.DataFrame:
        return read_numbers(self.folder / f"{self.run}.{kind}.{self.tag}.{ending}")

    def working_file(self, name: str) -> Path:
        return self.folder / "cnmf_tmp" / f"{self.run}.{name}"


def solutions(source: Path) -> list[_Solution]:
    """The consensus solutions in a run folder or the output folder above it; or that of a usages file."""
    paths = [source]
    if source.is_dir():
        paths = list(source.glob("*.consensus.txt")) or list(source.glob("*/*.consensus.txt"))
    found = [
        _Solution(path.parent, **match.groupdict())
        for path in paths
        if (match := _USAGES.fullmatch(path.name))
    ]
    return sorted(found, key=lambda own: (own.run, int(own.rank), own.tag))


def read_cnmf(
    folder: Path,
    *,
    data: Any = None,
    solution: Any = None,
    pairing: str | None = None,
    lazy: bool | None = False,
) -> Model:
    """One solution, with the matrix that it reconstructs."""
    require_choice("pairing", pairing or "tpm", ("tpm", "counts"))
    chosen = _choose(solutions(folder), solution)
    usages, spectra = chosen.table("usages", "consensus.txt"), chosen.table("spectra", "consensus.txt").T
    expected = Expected(usages.index, {UNNAMED: spectra.index})
    given = None if data is None else load_data(data, model=expected)
    models = []
    has_counts = given is not None or chosen.working_file("norm_counts.h5ad").exists()
    if pairing == "counts" or (pairing is None and has_counts):
        counts, _ = _matrix(chosen, "norm_counts", spectra.index, given, lazy)
        model = _model(chosen, "saved", usages, spectra, counts, None)
        models.append(_refitted(chosen, model) if pairing == "counts" else model)
    if pairing != "counts":
        tpm, deviations = _matrix(chosen, "tpm", spectra.index, given, lazy)
        in_tpm = chosen.table("gene_spectra_tpm", "txt").T.loc[spectra.index]
        models.append(_model(chosen, "tpm", usages, in_tpm.div(deviations, axis=0), tpm, deviations))
    # The folder does not say whether cNMF refitted the usages, but only the right pairing fits.
    return max(models, key=lambda own: own.origin.stored_fit[UNNAMED]["r2"] if own.origin else [])


def _choose(found: list[_Solution], solution: Any) -> _Solution:
    several_runs = len({own.run for own in found}) > 1
    names = {f"{own.run}.{own.tag}" if several_runs else own.tag: own for own in found}
    matching = [
        own
        for name, own in names.items()
        if solution is None or str(solution) in (name, own.tag, own.rank, f"k_{own.rank}")
    ]
    if len(matching) != 1:
        raise InputError(
            f"The folder holds the cNMF solutions {listing(names, 50)}. Choose one with `solution` "
            "(--solution): its name, or its rank if that is unique."
        )
    return matching[0]


def _matrix(
    chosen: _Solution, kind: str, genes: pd.Index, given: Data | None, lazy: bool | None
) -> tuple[Data, Array]:
    """cNMF's own copy of the data, or failing that the caller's counts, with each gene scaled."""
    path, totals = chosen.working_file(f"{kind}.h5ad"), None
    data = load_data(path, lazy=lazy) if path.exists() else given
    if data is not None and data is given and len(data.views) == 1:
        totals = raw_totals(data[data.views[0]], UNNAMED)
    if data is None or (data is given and totals is None):
        raise InputError(
            f"cnmf_tmp/{path.name} is missing, so the scaling of the genes is unknown. Pass the raw counts "
            "that cNMF got: read_model(folder, data=...), or --fitted-to on the command line."
        )
    view, deviations = scale_genes(data[data.views[0]], UNNAMED, genes, totals if kind == "tpm" else None)
    return data.with_views({UNNAMED: view}), deviations


def _model(
    chosen: _Solution,
    pairing: str,
    usages: pd.DataFrame,
    spectra: pd.DataFrame,
    data: Data,
    deviations: Array | None,
) -> Model:
    settings = chosen.working_file("nmf_idvrun_params.yaml")
    named = re.search(r"beta_loss: *([\w-]+)", settings.read_text()) if settings.exists() else None
    model = Model(
        usages.add_prefix("Usage_"),
        spectra.add_prefix("Usage_"),
        loss=NMF_LOSSES[named[1]] if named else "squared",
        nonnegative=True,
    )
    view = align(model, data).views[UNNAMED]
    other = "tpm" if deviations is None else "counts"
    fit = StoredFit(
        [StoredFit([0.0]).compare(view)[1]],
        source="On the matrix that cNMF fitted, this solution has",
        advice=f'Pass raw counts or no data; for cNMF\'s other matrix, use pairing="{other}".',
    )
    if pairing == "counts" and (error := _prediction_error(chosen)) is not None:
        fit = replace(
            fit,
            r2=[float(1 - error / squares_about_intercepts(view)[0])],
            source="cNMF's prediction error implies",
        )
    recipe = {
        "per_million": deviations is not None,
        "deviations": None if deviations is None else deviations.tolist(),
    }
    origin = Origin(
        "cNMF", details={"solution": chosen.tag, "normalisation": recipe}, stored_fit={UNNAMED: asdict(fit)}
    )
    return model.with_details(data=data, origin=origin, notes=[Note("", "recovered", _PAIRINGS[pairing])])


def _prediction_error(chosen: _Solution) -> float | None:
    """cNMF computes it before filtering the spectra, so it holds only where the threshold filters none."""
    path = chosen.folder / f"{chosen.run}.k_selection_stats.df.npz"
    if not path.exists() or float(chosen.threshold.replace("_", ".")) < 2:
        return None
    with files.reading(path, "cNMF's statistics"), np.load(path, allow_pickle=False) as arrays:
        return next((float(row[-1]) for row in arrays["data"] if row[0] == int(chosen.rank)), None)


def _refitted(chosen: _Solution, model: Model) -> Model:
    if not model.losses[UNNAMED].is_quadratic:
        raise InputError(
            'pairing="counts" refits by least squares, which is not this run\'s loss. Use "tpm".'
        )
    assert model.data is not None
    view, spectra = model.data[UNNAMED], model.loadings[UNNAMED]
    usages = (
        Blocks.of(view.matrix).fold(partial(_best_usages, *np.linalg.qr(spectra.to_numpy()))).rows["usages"]
    )
    names = [name.removeprefix("Usage_") for name in model.factors]
    refitted = pd.DataFrame(usages, view.samples, names)
    return _model(chosen, "counts", refitted, spectra.set_axis(names, axis=1), model.data, None)


def _best_usages(basis: Array, triangle: Array, block: Block) -> Partial:
    from scipy.optimize import nnls

    return Partial(rows={"usages": np.array([nnls(triangle, row)[0] for row in block @ basis])})
