"""The HDF5 files of mofapy2, which muon and the R package MOFA2 write too."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.core.notes import Note
from factorcheck.core.types import Array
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


def mofa_losses(views: Sequence[str], likelihoods: Sequence[str]) -> dict[str, Any]:
    """The `loss` and `link` arguments for MOFA's likelihoods."""
    losses = {}
    for view, likelihood in zip(views, likelihoods, strict=True):
        if likelihood not in _LOSSES:
            raise InputError(f"View {view!r} has the likelihood {likelihood!r}, which is not supported.")
        losses[view] = _LOSSES[likelihood]
    links = {view: _LINKS.get(likelihood) for view, likelihood in zip(views, likelihoods, strict=True)}
    return {"loss": losses, "link": links}


def pseudo_data_note(view: str, figure: str) -> Note:
    """Why MOFA's figure for a Bernoulli or Poisson view is not comparable."""
    message = (
        f"MOFA's stored R² ({figure}) describes the centred pseudo-data that it fits in place of a "
        "non-Gaussian view, not the measurements, and cannot be recomputed. Quote the deviance explained."
    )
    return Note(view, "stored_r2", message)


@model_reader(lambda source: "expectations" in source.hdf5_keys)
def read_mofa(path: Path) -> list[ParsedModel]:
    """The model and any data that were saved with it."""
    with h5py.File(path, "r") as file:
        views, groups = hdf5_text(file["views/views"]), hdf5_text(file["groups/groups"])
        members = [hdf5_text(file["samples"][group]) for group in groups]
        samples = pd.Index([sample for own in members for sample in own])
        labels = pd.Categorical(np.repeat(groups, [len(own) for own in members]), groups)
        features = _without_view_suffix({view: hdf5_text(file["features"][view]) for view in views})
        scores = np.vstack([file["expectations/Z"][group][()].T for group in groups])
        loadings = {view: pd.DataFrame(file["expectations/W"][view][()].T, features[view]) for view in views}
        likelihoods = hdf5_text(file["model_options/likelihoods"])
        losses = mofa_losses(views, likelihoods)
        totals = file.get("variance_explained/r2_total")
        r2 = None if totals is None else np.array([totals[group][()].ravel() for group in groups]).T / 100
        found = _Views(samples, labels.codes)
        for position, view in enumerate(views):
            stored = [file["data"][view][group][()] for group in groups] if "data" in file else None
            means = (
                [file["intercepts"][view][group][()] for group in groups] if "intercepts" in file else None
            )
            own_r2 = None if r2 is None else r2[position]
            found.add(view, features[view], likelihoods[position] == "gaussian", stored, means, own_r2)
        metadata = _metadata(file.get("samples_metadata", {}), groups, members)
        trace = file["training_stats/elbo"][()].ravel().tolist() if "training_stats/elbo" in file else []
    model = Model(
        pd.DataFrame(scores, samples),
        loadings,
        groups=pd.Series(labels, samples) if len(groups) > 1 else None,
        **losses,
    )
    origin = Origin("MOFA", unsaved=found.unsaved, stored_fit=found.stored_fit, trace=tuple(trace))
    data = Data(found.data, metadata=metadata) if found.data else None
    return [ParsedModel(model.with_details(data=data, origin=origin, notes=found.notes), found.processed)]


class _Views:
    """What the file holds of each view. It does not record how MOFA centred or scaled them."""

    def __init__(self, samples: pd.Index, groups: Array) -> None:
        self.samples, self.groups = samples, groups
        self.data: dict[str, View] = {}
        self.processed: dict[str, tuple[Array, Array | None]] = {}
        self.unsaved: dict[str, Unsaved] = {}
        self.stored_fit: dict[str, StoredFit] = {}
        self.notes: list[Note] = []

    def add(
        self,
        view: str,
        features: pd.Index,
        is_gaussian: bool,
        stored: list[Array] | None,
        means: list[Array] | None,
        r2: Array | None,
    ) -> None:
        if r2 is not None and is_gaussian:
            self.stored_fit[view] = StoredFit(r2.tolist())
        elif r2 is not None:
            self.notes.append(pseudo_data_note(view, ", ".join(f"{own:.2%}" for own in r2)))
        if not is_gaussian:
            self.unsaved[view] = Unsaved(("best",))
        if stored is None:
            if is_gaussian:
                scalings = ("none", "view", "group") if self.groups.any() else ("none", "view")
                self.unsaved[view] = Unsaved(("means", "none"), scalings)
            message = "The file holds no data or intercepts; those are recovered from the tables you pass."
            self.notes.append(Note(view, UNSAVED, message))
            return
        values = np.vstack(stored, dtype=float)
        if values.shape != (len(self.samples), len(features)):
            raise InputError(f"View {view!r}: the stored data do not have the model's shape. Save it again.")
        values[values == R_MISSING] = np.nan
        present = ~np.isnan(values).all(axis=1)
        values = values if present.all() else values[present]
        self.data[view] = View(InMemory(values), self.samples[present], features)
        if is_gaussian:
            self.processed[view] = (
                values,
                None if means is None else np.nan_to_num(np.array(means, dtype=float)),
            )


def _without_view_suffix(features: dict[str, list[str]]) -> dict[str, pd.Index]:
    """MOFA2 appends '_view' to a name that several views have; the user's tables do not."""
    stems = {view: [name.removesuffix(f"_{view}") for name in names] for view, names in features.items()}
    pairs = {view: list(zip(features[view], stems[view], strict=True)) for view in features}
    if all(
        name != stem for own in pairs.values() for name, stem in own if name.startswith("feature")
    ) and all(name.startswith("feature") for names in features.values() for name in names):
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
