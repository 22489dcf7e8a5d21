"""Finding what a chart draws in the result that it is given, and choosing what fits on it."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from factorcheck.checks.kinds import KINDS
from factorcheck.core.errors import InputError
from factorcheck.core.text import printable
from factorcheck.core.types import Array
from factorcheck.results.meaning.build import Meaning
from factorcheck.results.residuals.panel import ResidualSource
from factorcheck.results.residuals.result import Residuals
from factorcheck.results.variance.result import Variance
from factorcheck.study.aligned import Study

#: The most views and factors on one chart.
MOST_VIEWS, MOST_FACTORS = 12, 50
#: The names of one finding that are marked on charts, and offered for looking up.
MOST_MARKED = 100

Part = TypeVar("Part")


def variance_in(result: Any) -> Variance:
    """The variance tables of a `Check` or a `Variance`."""
    return _part(result, Variance, "decompose")


def residuals_in(result: Any) -> Residuals:
    """The residuals of a `Check` or a `Residuals`."""
    return _part(result, Residuals, "inspect_residuals")


def study_of(result: Any) -> Study:
    """The paired model and data of any of the three results."""
    return result.study if isinstance(result, Residuals) else variance_in(result).study


def meaning_of(result: Any) -> Meaning:
    """The names and markers of a `Check`, or those that the other results' data give."""
    if isinstance(meaning := getattr(result, "meaning", None), Meaning):
        return meaning
    return Meaning.of(result.source if isinstance(result, Residuals) else ResidualSource(study_of(result)))


def feature_names(result: Any, view: str, ids: Any = None) -> pd.Index:
    """The readable names of a view's features, or of those with these ids."""
    annotation = meaning_of(result).annotations[view]
    return annotation.names if ids is None else annotation.names_of(ids)


def is_hidden(result: Any, view: str, ids: Any) -> Array:
    """Which of these features an anonymised result leaves out."""
    return np.asarray(pd.Index(ids).isin(getattr(result, "hidden_features", {}).get(view, ())))


def whole_of(variance: Variance, view: str) -> str:
    """What a view's headline shares are parts of."""
    return str(variance.headline.at[view, "of"])


def wholes_of(variance: Variance) -> str:
    """The same for all views: 'variance or deviance'."""
    return " or ".join(variance.headline["of"].unique())


def _part(result: Any, kind: type[Part], maker: str) -> Part:
    part = getattr(result, kind.__name__.lower(), result)
    if not isinstance(part, kind):
        raise wrong_result(result, f"check or fc.{maker}")
    return part


def wrong_result(result: Any, maker: str) -> InputError:
    """The refusal of a result that `fc.<maker>` did not make."""
    return InputError(f"This chart draws the result of fc.{maker}, not a {type(result).__name__}.")


def rows_of(table: pd.DataFrame, view: str) -> pd.DataFrame:
    """One view's rows of a table by (view, something), even if it has none."""
    return table[table.index.codes[0] == table.index.levels[0].get_indexer([view])[0]].droplevel(0)


def shown_views(study: Study) -> tuple[list[str], str]:
    """The views that fit on one chart, and a sentence if some do not."""
    return list(study.views)[:MOST_VIEWS], cut_note(MOST_VIEWS, len(study.views), "The first {} views.")


def shown_factors(variance: Variance, most: int = MOST_FACTORS) -> tuple[Array, str]:
    """The positions, in order, of the factors with the largest shares; and a sentence if that is not all."""
    order = _by_size(variance)
    note = f"The {most} largest of {len(order):,} factors." if len(order) > most else ""
    return np.sort(order[:most]), note


def leading_factors(variance: Variance) -> list[str]:
    """The names of the factors, those with the largest shares first."""
    return list(variance.study.factors[_by_size(variance)])


def _by_size(variance: Variance) -> Array:
    shares = by_factor(variance, "headline_share").fillna(by_factor(variance, "share"))
    return np.argsort(-shares.abs().sum(axis=1).to_numpy(), kind="stable")


def by_factor(variance: Variance, column: str) -> pd.DataFrame:
    """One column of `Variance.factors`, as factors x views."""
    values = variance.factors[column].to_numpy().reshape(len(variance.views), -1).T
    return pd.DataFrame(values, index=variance.study.factors, columns=variance.views.index)


def named_in_findings(result: Any, view: str, what: str, ids: pd.Index, *about: str) -> Array:
    """The places in `ids` of the "samples" or "features" that findings name: each one's first, and so on.

    `about` keeps the kinds whose `marks` or `chart` is among these.
    """
    kinds = {name for name, kind in KINDS.items() if not about or kind.marks in about or kind.chart in about}
    lists = [
        getattr(finding, what)[:MOST_MARKED]
        for finding in getattr(result, "findings", ())
        if finding.kind in kinds and (view in finding.views or not finding.views)
    ]
    if not any(lists):
        return np.empty(0, dtype=np.intp)
    known = ids.astype(str)
    places = in_turn(
        [known.get_indexer_for(list(names)) for names in lists if names], len(lists) * MOST_MARKED
    )
    return places[places >= 0]


def in_turn(orders: Iterable[Array], most: int) -> Array:
    """Up to `most` distinct items: the first of each order, then the second of each, and so on."""
    heads = [order[:most] for order in orders]
    turns = np.argsort(np.concatenate([np.arange(len(head)) for head in heads]), kind="stable")
    return np.asarray(pd.unique(np.concatenate(heads)[turns])[:most])


def largest(values: Array, most: int) -> Array:
    """The positions of up to `most` of the largest values, largest first. NaN is passed over."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) > most:
        known = np.sort(known[np.argpartition(-values[known], most)[:most]])
    return known[np.argsort(-values[known], kind="stable")]


def short(names: Iterable[object], most: int = 40) -> list[str]:
    """Names as a chart shows them."""
    return [printable(name, most) for name in names]


def view_title(study: Study, view: str, subject: str) -> str:
    """'rna: subject', or 'Subject' if there is no other view."""
    name = printable(study.view(view).name, 24)
    return f"{name}: {subject}" if len(study.views) > 1 else subject[0].upper() + subject[1:]


def residual_title(residuals: Residuals, view: str, subject: str) -> str:
    """As `view_title`, saying which residuals they are if the view has an outlier term."""
    if residuals.study.view(view).predictor.outliers is not None:
        subject += f", {residuals.outliers} outlier correction"
    return view_title(residuals.study, view, subject)


def sentences(*parts: str) -> str:
    """The parts that are not empty, as one note."""
    return " ".join(part for part in parts if part)


def cut_note(shown: int, total: int, sentence: str = "The first {}.") -> str:
    """The sentence with "12 of 30" filled in, or nothing if all are shown."""
    return sentence.format(f"{shown:,} of {total:,}") if shown < total else ""
