"""Checks each argument of a model and lays it out along the model's own samples, features and factors."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import (
    as_ids,
    has_ids,
    pair_features,
    pair_samples,
    refuse_reordered_rows,
    require_unique,
)
from factorcheck.core.types import Array
from factorcheck.families import Family, resolve_family
from factorcheck.families.resolve import family_class
from factorcheck.model.frames import as_pandas
from factorcheck.model.tables import finite_frame, labelled
from factorcheck.model.transform import Transform


def by_view(value: Any, views: Collection[str], what: str, default: Any = None) -> dict[str, Any]:
    """An argument that is one value or a dict by view, as a dict over all views."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(views, value)
    given = {str(view): item for view, item in value.items()}
    unknown = [view for view in given if view not in views]
    if unknown:
        raise InputError(
            f"`{what}` names the views {listing(unknown)}, but the views are {listing(views, 20)}. "
            "Use the same names throughout."
        )
    return {view: given.get(view, default) for view in views}


def refuse_by_sample(**given: Any) -> None:
    """A model without scores has no samples for these arguments to describe."""
    for name, value in given.items():
        if any(own is not None for own in (value.values() if isinstance(value, Mapping) else [value])):
            raise InputError(
                f"`{name}` describes samples, and a model without scores has none. Leave it out."
            )


def transforms_by_view(transform: Any, views: Collection[str]) -> dict[str, Transform]:
    """The transforms of the views that have one."""
    given = {view: own for view, own in by_view(transform, views, "transform").items() if own is not None}
    for view, own in given.items():
        if not isinstance(own, Transform):
            raise InputError(f"View {view!r}: {own!r} is no transform. Pass another model's `transform`.")
    return given


def losses_by_view(loss: Any, link: Any, views: Collection[str]) -> dict[str, Family]:
    """Each view's family. A single `link` applies to the views that have a choice of links, if any do."""
    specs, links = by_view(loss, views, "loss", "squared"), by_view(link, views, "link")
    has_choice = {view: len(family_class(spec, view).links) > 1 for view, spec in specs.items()}
    if isinstance(link, str) and any(has_choice.values()):
        links = {view: link if has_choice[view] else None for view in views}
    return {view: resolve_family(specs[view], links[view], view) for view in views}


def name_factors(
    scores: pd.DataFrame, loadings: Mapping[str, pd.DataFrame]
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Scores and the loadings that go with them, under the same factor names."""
    tables = [scores, *loadings.values()]
    named = [
        table.columns for table in tables if has_ids(table.columns) and table.shape[1] == scores.shape[1]
    ]
    names = named[0] if named else pd.Index([f"Factor{k + 1}" for k in range(scores.shape[1])])
    if not has_ids(scores.columns) and any(
        set(other) == set(names) and any(other != names) for other in named
    ):
        raise InputError("The views list their factors in different orders. Name the columns of the scores.")
    numbers = [str(k) for k in range(len(names))]
    is_any_unnamed = not all(has_ids(table.columns) for table in tables)
    if set(names) == set(numbers) and list(names) != numbers and is_any_unnamed:
        raise InputError(
            f"One table has its factors in the order {listing(names)} and another does not number them, so "
            "they could pair by number or by position. Give the factors the same names in all tables."
        )
    require_unique(names, "Factor names")
    renamed = {
        view: table.set_axis(_factor_names(table, names, len(scores), view), axis=1)
        for view, table in loadings.items()
    }
    unused = [name for name in names if not any(name in table.columns for table in renamed.values())]
    if unused:
        raise InputError(
            f"Views {listing(loadings)}: the factors {listing(unused)} have scores but no loadings. "
            "Keep the same factors in both."
        )
    return scores.set_axis(names, axis=1), renamed


def _factor_names(loadings: pd.DataFrame, names: pd.Index, n_samples: int, view: str) -> pd.Index:
    own = loadings.columns
    if has_ids(own) and own.isin(names).all():
        require_unique(own, f"View {view!r}: factor names")
        return own
    if has_ids(own) and len(own) > len(names) and own.isin(names).any():
        lacking = names.difference(own, sort=False)
        raise InputError(
            f"View {view!r}: the factors {listing(own.difference(names, sort=False))} have loadings but no "
            + (
                f"scores, and {listing(lacking)} have scores but no loadings. Check their names."
                if len(lacking)
                else "scores. To leave them out, pass loadings[scores.columns]."
            )
        )
    transposed = has_ids(loadings.index) and set(loadings.index) == set(names)
    if len(own) != len(names) or transposed:
        fix = (
            "They look transposed: pass loadings.T." if len(loadings) == len(names) else "Check both shapes."
        )
        raise InputError(
            f"View {view!r}: the loadings have shape {loadings.shape}, but scores of shape "
            f"{(n_samples, len(names))} need features x {len(names)} factors. {fix}"
        )
    if has_ids(own) and (own.isin(names).any() or _numbered_order(own) != _numbered_order(names)):
        raise InputError(
            f"View {view!r}: the loadings name their factors {listing(own)} and the scores "
            f"{listing(names)}, so their pairing is unclear. Give them the same names."
        )
    return names


def _numbered_order(names: pd.Index) -> list[int]:
    numbers = [int(match[0]) if (match := re.search(r"\d+$", name)) else 0 for name in names]
    return sorted(range(len(names)), key=numbers.__getitem__)


def order_like(given: pd.Index, wanted: pd.Index, what: str, axis: str) -> Array:
    """Where each of `wanted` stands in `given`: by id where both have ids, else by position."""
    if has_ids(given) and has_ids(wanted):
        if axis == "sample":
            require_unique(given, f"{what}: sample ids")
            order = pair_samples(wanted, given, what).positions
        else:
            order = pair_features(wanted, given, what)
        if (order < 0).any():
            raise InputError(
                f"{what}: nothing is given for the {axis}s {listing(wanted[order < 0])}. Add them."
            )
        return order
    if len(given) != len(wanted):
        raise InputError(
            f"{what}: expected {len(wanted):,} {axis}s, but got {len(given):,}. Check the shape."
        )
    refuse_reordered_rows(given, what, axis)
    return np.arange(len(wanted))


def refuse_default_index(given: Any, samples: pd.Index, what: str) -> None:
    """A default index, unlike an array, numbers its rows: it may predate the sorting of the `samples`."""
    if isinstance(given, pd.Series | pd.DataFrame) and not has_ids(given.index):
        refuse_reordered_rows(samples, what, "sample")


class ImpliedIds(NamedTuple):
    """The sample or feature ids of an argument, where the view's scores or loadings have none."""

    view: str
    kind: str
    argument: str
    ids: list[str]


def implied_ids(ids: Mapping[str, pd.Index], kind: str, **arguments: Any) -> Iterator[ImpliedIds]:
    """Those of each argument, along one axis."""
    for name, value in arguments.items():
        for view, table in by_view(value, ids, name).items():
            given = as_pandas(table)
            if isinstance(given, pd.Series | pd.DataFrame) and not has_ids(ids[view]):
                is_column = name == "coefficients" or (
                    name != "outliers" and given.shape == (len(ids[view]), 1)
                )
                own = as_ids(given.axes[0 if kind == "sample" or is_column else -1], f"The ids of `{name}`")
                if has_ids(own):
                    yield ImpliedIds(view, kind, name, own.tolist())


def sample_groups(groups: Any, samples: pd.Index) -> pd.Series:
    """Group labels as a categorical of text along `samples`. Categories are in the caller's order."""
    refuse_default_index(groups, samples, "Groups")
    groups = as_pandas(groups)
    if isinstance(groups, pd.DataFrame) and groups.shape[1] == 1:
        groups = groups.iloc[:, 0]
    if isinstance(groups, str | set) or getattr(groups, "ndim", 1) != 1:
        raise InputError("`groups` takes one label for each sample, such as metadata['batch'].")
    given = pd.Series(groups)
    given = given.iloc[order_like(as_ids(given.index, "Groups: ids"), samples, "Groups", "sample")]
    labels = as_ids(pd.Index(given.to_numpy(dtype=object)), "Group labels")
    if isinstance(given.dtype, pd.CategoricalDtype):
        names = as_ids(pd.Index(list(given.cat.categories)), "Group labels")
        names = names[names.isin(labels)]
    else:
        names = labels.unique()
    return pd.Series(pd.Categorical(labels, names), index=samples, name="group")


def feature_values(given: Any, features: pd.Index, what: str) -> pd.Series:
    """One number per feature, from a number, a flat array, a Series or a table of one row or column."""
    if np.ndim(given) == 0:
        given = np.full(len(features), given)
    table = finite_frame(given, what)
    if table.shape[1] != 1:
        table = table.T
    if table.shape[1] != 1:
        raise InputError(
            f"{what}: expected one value per feature, but the shape is {table.T.shape}. "
            "For one row of intercepts per sample group, pass `groups` too."
        )
    return pd.Series(table.to_numpy()[order_like(table.index, features, what, "feature"), 0], index=features)


def view_intercepts(
    given: Any, features: pd.Index, groups: pd.Series | None, view: str, name: str = "intercepts"
) -> Any:
    """A Series by feature or, with groups, a DataFrame of groups x features."""
    what = f"View {view!r}, {name}"
    if groups is None:
        return feature_values(0.0 if given is None else given, features, what)
    names = groups.cat.categories
    if isinstance(given, Mapping):
        given = pd.DataFrame(given).T
    if np.ndim(given) == 1 and len(features) == 1 and len(given) == len(names) > 1:
        given = pd.DataFrame(given).set_axis(pd.RangeIndex(1), axis=1)
    if np.ndim(given) < 2:
        common = feature_values(0.0 if given is None else given, features, what)
        return pd.DataFrame(np.tile(common, (len(names), 1)), index=names, columns=features)
    table = finite_frame(given, what)
    if not has_ids(table.index) and len(table) == len(names):
        if set(names) == set(table.index.astype(str)):
            table = table.set_axis(table.index.astype(str))
        elif not _is_sorted(names):
            raise InputError(
                f"{what}: the rows could follow the groups as they appear ({listing(names)}) or sorted. "
                "Pass a DataFrame with the group names as its index."
            )
    rows = order_like(table.index, names, what, "group")
    columns = order_like(table.columns, features, what, "feature")
    return pd.DataFrame(table.to_numpy()[np.ix_(rows, columns)], index=names, columns=features)


def _is_sorted(names: pd.Index) -> bool:
    stems = [re.sub(r"\d+$", "", name) for name in names]
    return stems == sorted(stems) and _numbered_order(names) == list(range(len(names)))


def entry_table(given: Any, samples: pd.Index, features: pd.Index, what: str) -> Any:
    """A samples x features term in the model's order: a DataFrame, or a CSR array if given sparse."""
    refuse_default_index(given, samples, what)
    values, rows, columns = labelled(given, what)
    if has_ids(rows) and has_ids(samples):
        # Samples that are absent from the view have no entries there.
        require_unique(rows, f"{what}: sample ids")
        row_order = pair_samples(samples, rows, what).positions
        if (row_order >= 0).sum() < len(rows):
            raise InputError(f"{what}: some sample ids are not the model's. Use the ids of the scores.")
    else:
        row_order = order_like(rows, samples, what, "sample")
    values = values.astype(float)[:, order_like(columns, features, what, "feature")]
    numbers = values.data if sparse.issparse(values) else values
    if np.isinf(numbers).any():
        raise InputError(f"{what}: some values are infinite. Refit the model.")
    numbers[np.isnan(numbers)] = 0.0
    if sparse.issparse(values):
        return sparse.vstack([values, sparse.csr_array((1, len(features)))], format="csr")[row_order]
    padded = np.vstack([values, np.zeros(len(features))])
    return pd.DataFrame(padded[row_order], index=samples, columns=features, copy=False)
