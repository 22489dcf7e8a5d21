"""GLM-PCA: the dict that `glmpca` returns, or a folder with its tables `factors`, `loadings` and `coefX`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, require_choice
from factorcheck.core.notes import Note
from factorcheck.io.models import ModelSource, model_reader
from factorcheck.io.tools.factor_tables import named_table, read_numbers, table_names, without_numbering
from factorcheck.model.data import UNNAMED
from factorcheck.model.model import Model
from factorcheck.model.records import MEAN_COUNTS, Origin, Unsaved

_PARTS = ("factors", "loadings", "coefX")
_LOSSES = {"poi": "poisson", "nb": "negative_binomial", "bern": "bernoulli"}
_ASSUMED = (
    'The family is not recorded, so Poisson is assumed. For fam="nb", pass 1 / nb_theta as `dispersion` '
    "(--dispersion)."
)


def _is_glmpca(source: ModelSource) -> bool:
    if source.path is None:
        return isinstance(source.value, Mapping) and set(_PARTS) <= set(source.value)
    return source.path.is_dir() and {part.lower() for part in _PARTS} <= table_names(source.path)


@model_reader(_is_glmpca, objects="the result of glmpca")
def read_glmpca(source: Any, *, loss: Any = None, dispersion: float | None = None) -> Model:
    """Each sample's size factor is its mean count, as in the tool, unless there are `offsets`."""
    result = _read_folder(source) if isinstance(source, Path) else source
    if (family := result.get("glmpca_family")) is not None:
        if loss is not None or dispersion is not None:
            raise InputError("GLM-PCA records how it fitted the model. Leave out `loss` and `dispersion`.")
        require_choice("GLM-PCA family", family.glmpca_fam, _LOSSES)
        loss = _LOSSES[family.glmpca_fam]
        dispersion = 1 / float(family.nb_theta) if family.glmpca_fam == "nb" else None
    coefficients = pd.DataFrame(result["coefX"])
    if coefficients.shape[1] != 1 or result.get("coefZ") is not None:
        raise InputError(
            "This GLM-PCA has covariates, whose values it does not return. Build the model with "
            "Model(factors, loadings, covariates=X, coefficients=..., size_factors=...)."
        )
    notes = [Note("", "loss", _ASSUMED)] if loss is None and dispersion is None else []
    loss = loss or ("poisson" if dispersion is None else "negative_binomial")
    offsets, has_depth = result.get("offsets"), loss != "bernoulli"
    model = Model(
        result["factors"],
        result["loadings"],
        intercepts=coefficients,
        loss=loss,
        link="log" if has_depth else None,
        dispersion=dispersion,
        size_factors=np.exp(offsets) if has_depth and offsets is not None else None,
    )
    unsaved = {UNNAMED: Unsaved((), (MEAN_COUNTS,))} if has_depth and offsets is None else {}
    return model.with_details(origin=Origin("GLM-PCA", unsaved=unsaved), notes=notes)


def _read_folder(folder: Path) -> dict[str, pd.DataFrame]:
    parts = [part for part in (*_PARTS, "coefZ", "offsets") if part.lower() in table_names(folder)]
    return {part: without_numbering(read_numbers(named_table(folder, part.lower()))) for part in parts}
