"""What samples can be placed and coloured by: factors, maps, annotation, depth and excess."""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing
from factorcheck.core.ids import as_text
from factorcheck.core.numerics import ratio
from factorcheck.core.text import printable
from factorcheck.core.types import Array
from factorcheck.plot import encodings as vl
from factorcheck.plot.encodings import Spec
from factorcheck.plot.sources import rows_of, study_of
from factorcheck.plot.style import FAINT, SHARED, VIEW_COLOURS
from factorcheck.results.covariates import depth_label, sample_metadata, typed
from factorcheck.study.aligned import Study

#: Text that fewer samples have, or that is longer, may be a remark about a person. It is never quoted.
LEAST_IN_CATEGORY, LONGEST_CATEGORY = 3, 40
OTHER = "(other)"
#: Colours span these quantiles, so that one extreme sample does not flatten them.
COLOUR_RANGE = 0.01, 0.99


class SampleValues:
    """Values along a study's samples, by name: floats or categories. `view` says whose scores."""

    def __init__(self, result: Any, view: str | None = None) -> None:
        self.study = study = study_of(result)
        self.view = next(iter(study.views)) if view is None else study.view(view).name
        self.metadata = sample_metadata(study).rename(columns=str)
        self.factors = [] if study.model.parts else list(study.factors)
        self.maps = _maps(result, study)
        self.technical = {depth_label(own): partial(_depth, study, name) for name, own in study.views.items()}
        if (residuals := getattr(result, "residuals", None)) is not None:
            self.technical |= {f"excess ({name})": partial(_excess, residuals, name) for name in study.views}
        self.scores = study.scores(self.view)
        self._typed = cache(lambda name: _typed(self.metadata[name]))
        self._axes = {axis: own[axis] for own in self.maps.values() for axis in own}

    def get(self, name: str, as_categories: bool | None = None) -> pd.Series:
        """The values of that name. By default, annotation with few distinct values is taken as categories."""
        name = str(name)
        if name in self.factors:
            return pd.Series(self.scores[:, self.factors.index(name)], name=name)
        if name in self.metadata:
            column = self._typed(name)
            is_coded = column.nunique() <= 2 if as_categories is None else as_categories
            return (_categories(column) if is_coded or column.dtype.kind != "f" else column).rename(name)
        if name in self._axes:
            return pd.Series(self._axes[name].to_numpy(float), name=name)
        in_view = f"{name} ({self.view})"
        for own in (name, in_view, *(full.replace("depth (", "mean (", 1) for full in (name, in_view))):
            if own in self.technical:
                return pd.Series(
                    self.technical[own](), name=own if len(self.study.views) > 1 else own.split()[0]
                )
        known = [*self.factors[:3], *self.maps, *self.technical, *self.metadata]
        raise InputError(
            f"Nothing about the samples is called {name!r}. Use one such as {listing(known, 20)}."
        )


def _typed(column: pd.Series) -> pd.Series:
    """As `typed`, reading each distinct value once."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return typed(pd.Series(distinct)).iloc[codes].reset_index(drop=True)


def _maps(result: Any, study: Study) -> dict[str, pd.DataFrame]:
    """The first two axes of each embedding, and of the coordinates that the check was given."""
    given = getattr(result, "coordinates", None)
    tables = {key: study.along_samples(own) for key, own in study.data.embeddings.items()}
    tables |= {} if given is None else {"coordinates": given}
    maps: dict[str, pd.DataFrame] = {}
    for name, table in tables.items():
        own = table.iloc[:, :2]
        if own.shape[1] == 2 and not any(np.array_equal(own, seen, equal_nan=True) for seen in maps.values()):
            maps[name] = own.set_axis([f"{name} 1", f"{name} 2"], axis=1)
    return maps


def _depth(study: Study, view: str) -> Array:
    """The total of counts; of other data, the mean."""
    own = study.view(view)
    mean = ratio(own.summary.row_total, own.summary.row_count)
    return study.by_sample(own, mean * own.summary.row_count if own.summary.is_counts else mean)


def _excess(residuals: Any, view: str) -> Array:
    return np.asarray(rows_of(residuals.samples, view)["excess"])


def _categories(column: pd.Series) -> pd.Series:
    """Categories in their natural order, with the rare ones pooled and long ones numbered."""
    sizes = column.value_counts().sort_index()
    common = sizes[sizes >= LEAST_IN_CATEGORY]
    kept = common.index[common.index.isin(common.nlargest(2 * len(VIEW_COLOURS)).index)]
    labels = [
        text if len(text) <= LONGEST_CATEGORY else f"(category {place})"
        for place, text in enumerate(map(as_text, kept), 1)
    ]
    named = column.astype(object).map(dict(zip(kept, labels, strict=True)))
    named = named.astype(object).where(named.notna() | column.isna(), OTHER)
    return pd.Series(
        pd.Categorical(named, list(dict.fromkeys([*labels, OTHER])))
    ).cat.remove_unused_categories()


def is_categorical(values: pd.Series) -> bool:
    """Whether `SampleValues.get` gave categories."""
    return isinstance(values.dtype, pd.CategoricalDtype)


def axis_of(values: pd.Series, field: str) -> Spec:
    """An axis for numbers."""
    if is_categorical(values):
        raise InputError(f"{values.name!r} holds categories. Pass it as `color`, or use fc.plot.scores_by.")
    return vl.number(field, vl.text(printable(values.name, 40)), vl.extent(values))


def colour_of(values: pd.Series | None) -> tuple[Array, Spec]:
    """The column `colour` of a chart, and its encoding. A sample without a value is grey."""
    if values is None:
        return np.zeros(0), {"value": SHARED}
    title = {"title": vl.text(printable(values.name, 40))}
    grey = {"condition": {"test": "!isValid(datum.colour)", "value": FAINT}}
    if not is_categorical(values):
        known = values[np.isfinite(values)]
        ends = known.quantile(COLOUR_RANGE) if known.quantile(COLOUR_RANGE).nunique() > 1 else known
        log = vl.is_wide_ranging(ends) and bool((known > 0).all())
        domain = list(vl.extent(ends, margin=0))
        scale = {"type": "log" if log else "linear", "domain": domain, "scheme": "viridis", "clamp": True}
        legend = title | {"values": domain, "format": ",.3~r"}
        return values.to_numpy(), {
            "field": "colour",
            "type": "quantitative",
            "scale": scale,
            "legend": legend,
        } | grey
    sizes = values.value_counts(sort=False).drop(OTHER, errors="ignore")
    names = list(sizes.index[sizes.index.isin(sizes.nlargest(len(VIEW_COLOURS)).index)])
    colours = list(VIEW_COLOURS[: len(names)])
    codes = pd.Index(names, dtype=object).get_indexer(values.astype(object)).astype(float)
    codes[codes < 0] = len(names)
    codes[values.isna()] = np.nan
    if (codes == len(names)).any():
        names, colours = [*names, OTHER], [*colours, "#7b8290"]
    return codes, vl.key("colour", names, colours, **title) | grey
