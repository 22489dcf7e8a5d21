"""Either fitter behind one face, for work that fits the same data many times."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from inspect import signature
from typing import Any

import numpy as np

from factorcheck.core.errors import InputError, listing, require_choice
from factorcheck.core.types import Array, Block
from factorcheck.families import SQUARED_ERROR, Family
from factorcheck.fit.inputs import FitInput
from factorcheck.model.data import Data
from factorcheck.model.model import Model


@dataclass(frozen=True)
class Fitter:
    """A method and its settings, on prepared data."""

    inputs: FitInput
    #: The group number of each of `inputs.samples`.
    groups: Array
    losses: Mapping[str, Family]
    max_rank: int
    #: Takes a rank, a seed and a model to start from, or None. The factors come in any order.
    fit: Callable[[int, int, Model | None], Model]


def setting_names(method: str) -> list[str]:
    """The keywords of a fitter that its models record."""
    require_choice("method", method, ("nmf", "factors"))
    if method == "nmf":
        from factorcheck.fit.nmf import NmfSettings

        return list(signature(NmfSettings.of).parameters)[1:]
    from factorcheck.fit.factors import FactorSettings

    return [item.name for item in fields(FactorSettings)]


def require_keywords(method: str, keywords: Mapping[str, Any]) -> None:
    """Refuse what the fitter would not take."""
    known = setting_names(method) + ["groups"] * (method == "factors")
    if unknown := [name for name in keywords if name not in known]:
        raise InputError(
            f'method="{method}" does not take {listing(unknown)}. It takes {listing(known, 20)}.'
        )


def prepare_fitter(
    method: str, data: Data, masks: Mapping[str, Block], keywords: Mapping[str, Any]
) -> Fitter:
    """With the entries of `masks` hidden. `keywords` are those of `fit_nmf` or `fit_factors`."""
    require_keywords(method, keywords)
    return (_nmf if method == "nmf" else _factors)(data, masks, **keywords)


def _nmf(data: Data, masks: Mapping[str, Block], **keywords: Any) -> Fitter:
    from factorcheck.fit.nmf import NmfSettings, fit_prepared

    settings, inputs = NmfSettings.of(data.views, **keywords), FitInput.masked(data, masks)
    settings.require_suitable(inputs)
    return Fitter(
        inputs,
        np.zeros(len(data.samples), np.intp),
        settings.losses,
        max(inputs.max_rank - sum(settings.specific_rank.values()), 1),
        lambda rank, seed, warm: fit_prepared(inputs, rank, settings, seed, warm, ordered=False),
    )


def _factors(data: Data, masks: Mapping[str, Block], groups: Any = None, **keywords: Any) -> Fitter:
    from factorcheck.fit.factors import FactorInput, FactorSettings, fit_prepared

    settings, prepared = FactorSettings(**keywords), FactorInput.of(data, masks, groups)
    return Fitter(
        prepared.inputs,
        prepared.codes,
        dict.fromkeys(data.views, SQUARED_ERROR),
        max(prepared.max_rank, 1),
        lambda rank, seed, warm: fit_prepared(prepared, rank, settings, seed, warm),
    )


def live_factors(model: Model) -> Array:
    """Whether each factor of a model with common scores adds anything to its fit."""
    loaded = np.any([own.to_numpy().any(axis=0) for own in model.loadings.values()], axis=0)
    return np.asarray(loaded & model.view_scores(model.views[0]).to_numpy().any(axis=0))
