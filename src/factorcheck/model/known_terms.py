"""Checks the arguments of a model that say what is known beside its factors, and lays them out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import has_ids, require_unique
from factorcheck.families import Family
from factorcheck.model.arguments import (
    by_view,
    feature_values,
    order_like,
    refuse_default_index,
    view_intercepts,
)
from factorcheck.model.tables import finite_frame


def with_dispersion(
    families: Mapping[str, Family], given: Any, features: Mapping[str, pd.Index]
) -> dict[str, Family]:
    """The families, with a dispersion for each feature where they take one."""
    takers = [view for view, family in families.items() if "dispersion" in family.feature_parameters]
    if given is not None and not takers:
        raise InputError('`dispersion` was given, but no view has loss="negative_binomial". Leave it out.')
    completed = dict(families)
    for view, own in by_view(given, takers, "dispersion").items():
        held = vars(families[view])["dispersion"]
        if own is None and not len(held):
            raise InputError(
                f"View {view!r}: the {families[view].label} loss needs `dispersion`: one number, or one for "
                "each feature, such that the variance is mean + dispersion * mean²."
            )
        what = f"View {view!r}, dispersion"
        values = _non_negative(feature_values(held if own is None else own, features[view], what), what)
        parameters: dict[str, Any] = {"dispersion": values.to_numpy()}
        completed[view] = replace(families[view], **parameters)
    return completed


def size_factors_by_view(
    given: Any, samples: Mapping[str, pd.Index], families: Mapping[str, Family]
) -> dict[str, pd.Series]:
    """For the views that have them. Given once, they are for the count views, if there are any."""
    if given is not None and not isinstance(given, Mapping):
        counts = [view for view, family in families.items() if family.describes_counts]
        given = dict.fromkeys(counts or families, given)
    found = {}
    for view, own in by_view(given, samples, "size_factors").items():
        if own is not None:
            what = _multiplier(view, "size factors", families[view])
            table = _by_sample(own, samples[view], what)
            if table.shape[1] != 1:
                raise InputError(f"{what}: expected one for each sample, but the shape is {table.shape}.")
            found[view] = _non_negative(table.iloc[:, 0].rename("size_factor"), what)
    return found


def scales_by_view(
    given: Any, features: Mapping[str, pd.Index], groups: pd.Series | None, families: Mapping[str, Family]
) -> dict[str, Any]:
    """For the views that have them, laid out as intercepts are."""
    return {
        view: _non_negative(
            view_intercepts(own, features[view], groups, view, "scales"),
            _multiplier(view, "scales", families[view]),
        )
        for view, own in by_view(given, features, "scales").items()
        if own is not None
    }


def covariate_terms(
    covariates: Any, coefficients: Any, samples: pd.Index, features: Mapping[str, pd.Index]
) -> tuple[pd.DataFrame | None, dict[str, pd.DataFrame]]:
    """Samples x columns; and by view, features x those columns. A view without coefficients gets zeros."""
    if (covariates is None) != (coefficients is None):
        raise InputError("`covariates` and `coefficients` go together. Pass both, or neither.")
    if covariates is None:
        return None, {}
    table = _by_sample(covariates, samples, "Covariates")
    given = {
        view: finite_frame(own, f"View {view!r}, coefficients")
        for view, own in by_view(coefficients, features, "coefficients").items()
        if own is not None
    }
    named = (own.columns for own in (table, *given.values()) if has_ids(own.columns))
    names = next(named, pd.Index([f"covariate{number + 1}" for number in range(table.shape[1])]))
    require_unique(names, "Covariate names")
    order_like(table.columns, names, "Covariates", "column")
    laid_out = {view: pd.DataFrame(0.0, index, names) for view, index in features.items()}
    for view, own in given.items():
        what = f"View {view!r}, coefficients"
        if own.shape[1] != len(names):
            raise InputError(
                f"{what}: the shape is {own.shape}, not features x the covariates {listing(names)}."
            )
        rows, columns = (
            order_like(own.index, features[view], what, "feature"),
            order_like(own.columns, names, what, "column"),
        )
        laid_out[view] = pd.DataFrame(own.to_numpy()[np.ix_(rows, columns)], features[view], names)
    return table.set_axis(names, axis=1), laid_out


def _by_sample(given: Any, samples: pd.Index, what: str) -> pd.DataFrame:
    refuse_default_index(given, samples, what)
    table = finite_frame(given, what)
    return table.iloc[order_like(table.index, samples, what, "sample")].set_axis(samples)


def _multiplier(view: str, name: str, family: Family) -> str:
    what = f"View {view!r}, {name}"
    if np.isfinite(family.mean_range[1]):
        raise InputError(f"{what}: they would take a {family.label} fit out of its range. Leave them out.")
    return what


def _non_negative(values: Any, what: str) -> Any:
    if (values.to_numpy() < 0).any():
        raise InputError(f"{what}: some are negative. Give them as they are, not as logarithms.")
    return values
