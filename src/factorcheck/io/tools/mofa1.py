"""The HDF5 files of the first MOFA (mofapy), which had no groups and stored no R²."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.io.declared import require_room_for
from factorcheck.io.files import hdf5_text
from factorcheck.io.models import model_reader
from factorcheck.io.tools.mofa import mofa_losses, present_rows
from factorcheck.matrix.base import InMemory
from factorcheck.model.data import Data, View
from factorcheck.model.model import Model
from factorcheck.model.records import Origin, Unsaved


@model_reader(lambda source: {"expectations", "model_opts"} <= source.hdf5_keys)
def read_mofa1(path: Path) -> Model:
    """The model in the units of the data, which the file holds as they were given."""
    with h5py.File(path, "r") as file:
        nodes, options = file["expectations"], file["model_opts"]
        parts = [file[key] for key in ("data", "samples", "features", "model_opts")]
        require_room_for(*parts, *(nodes[key] for key in ("Z", "SW", "Y")))
        views, names = sorted(file["data"]), file["samples"]
        samples = pd.Index(hdf5_text(names["samples"] if isinstance(names, h5py.Group) else names))
        stated = options["likelihoods" if "likelihoods" in options else "likelihood"]
        likelihoods = dict(zip(views, hdf5_text(stated), strict=True))
        scores = pd.DataFrame(nodes["Z"][()].T, samples)
        loadings, intercepts, held, unsaved = {}, {}, {}, {}
        for view in views:
            features = pd.Index(hdf5_text(file["features"][view]))
            loadings[view] = pd.DataFrame(nodes["SW"][view][()].T, features)
            values, present = present_rows(
                file["data"][view][()].T.astype(float), (len(samples), len(features)), view
            )
            held[view] = View(InMemory(np.ascontiguousarray(values)), samples[present], features)
            if likelihoods[view] == "gaussian":
                intercepts[view], scales = _undone(values, nodes["Y"][view][()].T[present].astype(float))
                loadings[view] = loadings[view].mul(scales, axis=0)
            else:
                unsaved[view] = Unsaved(("best",))
    model = Model(scores, loadings, intercepts=intercepts, **mofa_losses(likelihoods))
    return model.with_details(data=Data(held), origin=Origin("MOFA", unsaved=unsaved))


def _undone(given: Array, fitted: Array) -> tuple[Array, Array]:
    """Each feature's shift and scale, such that `given = shift + scale * fitted`."""
    pair = [np.ma.masked_array(own, np.isnan(given)) for own in (given, fitted)]
    means, spreads = (
        [np.ma.filled(figure(own, axis=0), 0.0) for own in pair] for figure in (np.mean, np.std)
    )
    scales = np.nan_to_num(ratio(spreads[0], spreads[1]), nan=1.0)
    return means[0] - scales * means[1], scales
