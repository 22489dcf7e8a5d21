"""A cNMF run folder. Only text, h5ad and plain arrays are read: the labels in its npz files are pickles."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing, require_choice
from factorcheck.core.notes import Note
from factorcheck.io import files
from factorcheck.io.data import load_data
from factorcheck.io.models import ModelSource, ParsedModel, model_reader
from factorcheck.io.parsed import Expected
from factorcheck.io.tools.estimators import NMF_LOSSES
from factorcheck.io.tools.factor_tables import read_numbers
from factorcheck.model.data import UNNAMED, Data
from factorcheck.model.model import Model
from factorcheck.model.records import Origin, StoredFit
from factorcheck.model.transform import Transform

_USAGES = re.compile(r"(?P<run>.+)\.usages\.(?P<tag>k_(?P<rank>\d+)\.dt_(?P<threshold>\w+))\.consensus\.txt")
#: The density threshold that keeps every spectrum: no two of unit length are further apart.
UNFILTERED = 2
#: The genes' means are float32, so their sum is a round total to this many digits.
TOTAL_DIGITS = 5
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


def _is_run(source: ModelSource) -> bool:
    return source.path is not None and "loadings" not in source.options and bool(solutions(source.path))


@model_reader(_is_run)
def read_cnmf(
    folder: Path,
    *,
    data: Any = None,
    solution: Any = None,
    pairing: str | None = None,
    lazy: bool | None = False,
) -> list[ParsedModel]:
    """One solution, with each matrix that it may reconstruct."""
    require_choice("pairing", pairing or "tpm", ("tpm", "counts"))
    chosen = _choose(solutions(folder), solution)
    usages, spectra = chosen.table("usages", "consensus.txt"), chosen.table("spectra", "consensus.txt").T
    expected = Expected(usages.index, {UNNAMED: spectra.index})
    given = None if data is None else load_data(data, model=expected)
    has_counts = given is not None or chosen.working_file("norm_counts.h5ad").exists()
    # The folder does not say whether cNMF refitted the usages, but only the right pairing fits.
    possible = ["saved", "tpm"] if has_counts else ["tpm"]
    return [
        _paired(chosen, own, usages, spectra, given, lazy) for own in ([pairing] if pairing else possible)
    ]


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


def _paired(
    chosen: _Solution,
    pairing: str,
    usages: pd.DataFrame,
    spectra: pd.DataFrame,
    given: Data | None,
    lazy: bool | None,
) -> ParsedModel:
    """With cNMF's own copy of the data or, failing that, the caller's counts."""
    in_tpm, refits = pairing == "tpm", pairing == "counts"
    path = chosen.working_file("tpm.h5ad" if in_tpm else "norm_counts.h5ad")
    refusal = (
        f"cnmf_tmp/{path.name} is missing, so the scaling of the genes is unknown. Pass the raw counts "
        "that cNMF got: read_model(folder, data=...), or --fitted-to on the command line."
    )
    data = load_data(path, lazy=lazy) if path.exists() else given
    if data is None or len(data.views) > 1:
        raise InputError(refusal)
    if in_tpm:
        spectra = chosen.table("gene_spectra_tpm", "txt").T.loc[spectra.index]
    transform = Transform(
        _cell_total(chosen) if in_tpm else None, spectra.index.tolist(), unit_variance=True, counts_only=True
    )
    settings = chosen.working_file("nmf_idvrun_params.yaml")
    named = re.search(r"beta_loss: *([\w-]+)", settings.read_text()) if settings.exists() else None
    model = Model(
        usages.add_prefix("Usage_"),
        spectra.add_prefix("Usage_"),
        loss=NMF_LOSSES[named[1]] if named else "squared",
        nonnegative=True,
        transform=transform,
    )
    if refits and not model.losses[UNNAMED].is_quadratic:
        raise InputError(
            'pairing="counts" refits by least squares, which is not this run\'s loss. Use "tpm".'
        )
    error, other = _prediction_error(chosen) if refits else None, "counts" if in_tpm else "tpm"
    fit = StoredFit(
        residual_ss=error,
        source="On the matrix that cNMF fitted, this solution has"
        if error is None
        else "cNMF's prediction error implies",
        advice=f'Pass raw counts or no data; for cNMF\'s other matrix, use pairing="{other}".',
    )
    model = model.with_details(
        data=data.with_views({UNNAMED: data[data.views[0]]}),
        origin=Origin("cNMF", details={"solution": chosen.tag}, stored_fit={UNNAMED: fit}),
        notes=[Note("", "recovered", _PAIRINGS[pairing])],
    )
    pending = transform if data is given else replace(transform, row_total=None, counts_only=False)
    return ParsedModel(
        model, pending=pending, refusal=refusal, has_unscaled_loadings=in_tpm, refits_scores=refits
    )


def _cell_total(chosen: _Solution) -> float:
    """What the run's "TPM" sum to in a cell: a million, unless it was given a file such as TP10K."""
    path = chosen.working_file("tpm_stats.df.npz")
    if not path.exists():
        # Each program is a cell's profile, fitted to within a fraction of the total.
        totals = chosen.table("gene_spectra_tpm", "txt").sum(axis=1)
        return float(10 ** np.log10(totals.median()).round())
    with files.reading(path, "cNMF's statistics"), np.load(path, allow_pickle=False) as arrays:
        total = float(arrays["data"][:, 0].sum())
    return float(f"{total:.{TOTAL_DIGITS}g}")


def _prediction_error(chosen: _Solution) -> float | None:
    """cNMF computes it before filtering the spectra, so it holds only where the threshold filters none."""
    path = chosen.folder / f"{chosen.run}.k_selection_stats.df.npz"
    if not path.exists() or float(chosen.threshold.replace("_", ".")) < UNFILTERED:
        return None
    with files.reading(path, "cNMF's statistics"), np.load(path, allow_pickle=False) as arrays:
        return next((float(row[-1]) for row in arrays["data"] if row[0] == int(chosen.rank)), None)
