"""The HDF5 files of mofapy2, which muon and the R package MOFA2 write too."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
from factorcheck.io.declared import require_room_for
from factorcheck.io.files import hdf5_text
from factorcheck.io.models import ParsedModel, model_reader
from factorcheck.matrix.base import InMemory
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.model.records import UNSAVED, Origin, StoredFit, Unsaved

_LOSSES = {"gaussian": "squared", "bernoulli": "bernoulli", "poisson": "poisson"}
_LINKS = {"poisson": "softplus"}
#: How a missing integer arrives from R.
R_MISSING = -2147483648
_READ = (
    *("views", "groups", "samples", "features", "samples_metadata", "covariates", "cov_samples"),
    *("cov_samples_transformed", "data", "intercepts", "expectations/Z", "expectations/W", "model_options"),
    *("variance_explained", "training_stats/elbo"),
)
_NO_DATA = "The file holds no data or intercepts; those are recovered from the tables you pass."


def mofa_losses(likelihoods: Mapping[str, str]) -> dict[str, Any]:
    """The `loss` and `link` arguments for MOFA's likelihoods by view."""
    for view, likelihood in likelihoods.items():
        if likelihood not in _LOSSES:
            raise InputError(f"View {view!r} has the likelihood {likelihood!r}, which is not supported.")
    losses = {view: _LOSSES[likelihood] for view, likelihood in likelihoods.items()}
    return {"loss": losses, "link": {view: _LINKS.get(own) for view, own in likelihoods.items()}}


def pseudo_data_note(view: str, figure: str) -> Note:
    """Why MOFA's figure for a Bernoulli or Poisson view is not comparable."""
    message = (
        f"MOFA's stored R² ({figure}) describes the centred pseudo-data that it fits in place of a "
        "non-Gaussian view, not the measurements, and cannot be recomputed. Quote the deviance explained."
    )
    return Note(view, "stored_r2", message)


@model_reader(
    lambda source: (
        {"expectations", "model_options"} <= source.hdf5_keys and "mofaflex" not in source.hdf5_keys
    )
)
def read_mofa(path: Path) -> list[ParsedModel]:
    """The model and any data that were saved with it."""
    with h5py.File(path, "r") as file:
        require_room_for(*map(file.get, _READ))
        # Up to mofapy2 0.4 there are no such lists, and all that is saved by view is in sorted order.
        views = hdf5_text(file["views/views"]) if "views" in file else sorted(file["features"])
        groups = hdf5_text(file["groups/groups"]) if "groups" in file else sorted(file["samples"])
        members = [hdf5_text(file["samples"][group]) for group in groups]
        samples = pd.Index([sample for own in members for sample in own])
        if samples.has_duplicates and file["samples"][groups[0]].dtype == "S50":
            raise InputError(
                f"MOFA cut the sample ids to 50 characters, and {listing(samples[samples.duplicated()], 3)} "
                "can no longer be told apart. Refit with shorter ids, or with a newer mofapy2."
            )
        labels = pd.Categorical(np.repeat(groups, [len(own) for own in members]), groups)
        features = _without_view_suffix({view: hdf5_text(file["features"][view]) for view in views})
        scores = np.vstack([file["expectations/Z"][group][()].T for group in groups])
        loadings = {view: pd.DataFrame(file["expectations/W"][view][()].T, features[view]) for view in views}
        likelihoods = dict(zip(views, hdf5_text(file["model_options/likelihoods"]), strict=True))
        losses = mofa_losses(likelihoods)
        r2 = _stored_r2(file, groups)
        # The file does not record how MOFA centred or scaled the views.
        scalings = ("none", "view", "group") if labels.codes.any() else ("none", "view")
        held, processed, unsaved, stored_fit, notes = {}, {}, {}, {}, []
        for position, view in enumerate(views):
            is_gaussian = likelihoods[view] == "gaussian"
            if r2 is not None and is_gaussian:
                stored_fit[view] = StoredFit(r2[position].tolist())
            elif r2 is not None:
                notes.append(pseudo_data_note(view, ", ".join(f"{own:.2%}" for own in r2[position])))
            if "data" in file:
                values = np.vstack([file["data"][view][group][()] for group in groups], dtype=float)
                values, present = present_rows(values, (len(samples), len(features[view])), view)
                held[view] = View(InMemory(values), samples[present], features[view])
            else:
                notes.append(Note(view, UNSAVED, _NO_DATA))
            if not is_gaussian:
                unsaved[view] = Unsaved(("best",))
            elif view in held:
                processed[view] = values, _saved_means(file, view, groups)
            else:
                unsaved[view] = Unsaved(("means", "none"), scalings)
        metadata = _metadata(file.get("samples_metadata", {}), groups, members)
        if (covariates := _covariates(file, groups, samples)) is not None:
            metadata = (
                covariates
                if metadata is None
                else metadata.join(covariates.drop(columns=metadata.columns, errors="ignore"))
            )
        trace = file["training_stats/elbo"][()].ravel().tolist() if "training_stats/elbo" in file else []
    sample_groups = pd.Series(labels, samples) if len(groups) > 1 else None
    is_masked, table = np.isnan(scores), pd.DataFrame(scores, samples)
    if is_masked.any() and not processed:
        lost = samples[is_masked.any(axis=1)]
        message = (
            f"MOFA's `impute` set outlying scores of {counted(len(lost), 'sample')} to NaN "
            f"({listing(lost, 3)}), and the file has no Gaussian data to estimate them from. They are left "
            "out; `project` gives them scores."
        )
        notes.append(Note("", "reading", message, "warning"))
        table = table.drop(lost)
    model = Model(table.fillna(0.0), loadings, groups=sample_groups, **losses)
    origin = Origin("MOFA", unsaved=unsaved, stored_fit=stored_fit, trace=tuple(trace))
    data = Data(held, metadata=metadata) if held else None
    model = model.with_details(data=data, origin=origin, notes=notes)
    return [ParsedModel(model, processed, masked_scores=is_masked if is_masked.any() and processed else None)]


def _stored_r2(file: Any, groups: list[str]) -> Array | None:
    """Views x groups, as fractions. mofapy2 saved those until 0.5.3, beside names of a fixed length."""
    if (totals := file.get("variance_explained/r2_total")) is None:
        return None
    r2: Array = np.array([totals[group][()].ravel() for group in groups]).T
    is_fraction = file["samples"][groups[0]].dtype.kind == "S" and not (r2 > 1).any()
    return r2 if is_fraction else r2 / 100


def _covariates(file: Any, groups: list[str], samples: pd.Index) -> pd.DataFrame | None:
    """MEFISTO's times or places, and those that it warped them to."""
    if "cov_samples" not in file or "covariates/covariates" not in file:
        return None

    def table(key: str) -> pd.DataFrame:
        values = np.vstack([file[key][group][()] for group in groups])
        return pd.DataFrame(values, samples, hdf5_text(file["covariates/covariates"]))

    given = table("cov_samples")
    warped = (
        table("cov_samples_transformed")
        if file.get("cov_samples_transformed") and len(file["cov_samples_transformed"])
        else given
    )
    return given if warped.equals(given) else given.join(warped.add_suffix("_warped"))


def present_rows(values: Array, shape: tuple[int, int], view: str) -> tuple[Array, Array]:
    """The rows of the samples that a view has, and which those are."""
    if values.shape != shape:
        raise InputError(f"View {view!r}: the stored data do not have the model's shape. Save it again.")
    values[values == R_MISSING] = np.nan
    present = np.asarray(~np.isnan(values).all(axis=1))
    return values if present.all() else values[present], present


def _saved_means(file: Any, view: str, groups: list[str]) -> Array | None:
    if "intercepts" not in file:
        return None
    means: Array = np.nan_to_num(np.array([file["intercepts"][view][own][()] for own in groups], float))
    return means


def _without_view_suffix(features: dict[str, list[str]]) -> dict[str, pd.Index]:
    """MOFA2 appends '_view' to a name that several views have; the user's tables do not."""
    pairs = {view: [(name, name.removesuffix(f"_{view}")) for name in own] for view, own in features.items()}
    if all(name != stem and name.startswith("feature") for own in pairs.values() for name, stem in own):
        return {view: pd.Index(names) for view, names in features.items()}  # MOFA's own 'feature1_view1'
    uses = Counter(stem for own in pairs.values() for name, stem in own if name != stem)
    return {
        view: pd.Index([stem if uses[stem] > 1 else name for name, stem in own])
        for view, own in pairs.items()
    }


def _metadata(stored: Any, groups: list[str], members: list[list[str]]) -> pd.DataFrame | None:
    tables = [
        pd.DataFrame(
            {
                name: hdf5_text(column) if column.dtype.kind in "OS" else column[()]
                for name, column in stored[group].items()
                if getattr(column, "shape", None) == (len(samples),) and name not in ("sample", "group")
            },
            index=samples,
        )
        for group, samples in zip(groups, members, strict=True)
        if group in stored
    ]
    return pd.concat(tables).replace("nan", np.nan) if tables else None
