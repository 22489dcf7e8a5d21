"""One view as a fitter sees it: masked, transformed and summarised, with its loss and size factors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError
from factorcheck.core.notes import Note
from factorcheck.core.types import Array, Block
from factorcheck.families import SQUARED_ERROR, Family, resolve_family
from factorcheck.families.links import IDENTITY, LOG, Link
from factorcheck.families.resolve import family_class
from factorcheck.fit.data_kinds import DataKind, kind_of
from factorcheck.fit.holdout import hide
from factorcheck.matrix.base import Matrix
from factorcheck.model.arguments import by_view
from factorcheck.model.data import Data, View
from factorcheck.model.known_terms import size_factors_by_view
from factorcheck.model.predictor import Predictor
from factorcheck.model.size_rule import SizeRule
from factorcheck.model.transform import Transform
from factorcheck.stats.moments import Summary, summarise
from factorcheck.stats.tables import FitSums


@dataclass(frozen=True)
class LossPolicy:
    """How a fitter reads its `loss`."""

    #: What "auto" gives each kind of data. The kinds that are left out get squared error.
    auto: Mapping[DataKind, str] = field(default_factory=dict)
    #: The link of the losses that have a choice. A fitter with the identity link takes no loss without it.
    link: Link = LOG
    #: Whether views with a count loss get size factors.
    has_size_factors: bool = False

    def family(self, loss: Any, view: str) -> Family:
        """For a loss that is named."""
        links = family_class(loss, view).links
        if self.link == IDENTITY and IDENTITY not in links:
            raise InputError(
                f'View {view!r}: NMF has no link, so it cannot use the loss {loss!r}. Use "kl" for counts '
                '(the Poisson likelihood without a link), "negative_binomial", "squared", "is" or a number.'
            )
        has_choice = len(links) > 1 and not isinstance(loss, Family)
        return resolve_family(loss, self.link.name if has_choice else None, view)


SQUARED_ONLY = LossPolicy()


@dataclass(frozen=True, eq=False)
class FitView:
    """One view, in its own row order. Hidden entries are NaN in `matrix` and absent from `summary`."""

    name: str
    matrix: Matrix
    #: For each row, its position in `FitInput.samples`.
    rows: Array
    features: pd.Index
    summary: Summary
    #: The hold-out mask, if any.
    mask: Block | None = None
    #: The loss. Its parameters, such as dispersions, are left to the fitter.
    family: Family = SQUARED_ERROR
    #: For each of `FitInput.samples`, so `size_factors[rows]` by row. All are positive; absent ones are 1.
    size_factors: Array | None = None
    size_rule: SizeRule | None = None
    #: What `matrix` has been through.
    transform: Transform | None = None
    #: What was chosen for it, and why.
    notes: tuple[Note, ...] = ()

    def sums(self, predictor: Predictor) -> FitSums:
        """This view under a fit that covers all samples, without another first pass."""
        return FitSums(self.matrix, predictor.select(self.rows), self.summary, self.name)

    @property
    def observed_shape(self) -> tuple[int, int]:
        """The numbers of samples and of features with at least one observation."""
        summary = self.summary
        return int(np.count_nonzero(summary.row_count)), int(np.count_nonzero(summary.overall.count))


class ViewRequest(NamedTuple):
    """A fitter's arguments, for one view."""

    loss: Any
    transform: Any
    top_features: Any
    size_factors: Any
    #: Whether size factors were given once, for whichever views have a count loss.
    sizes_are_for_counts: bool


def view_requests(
    views: Collection[str],
    loss: Any = "squared",
    transform: Any = None,
    top_features: Any = None,
    size_factors: Any = None,
) -> dict[str, ViewRequest]:
    """From arguments that are one value or a dict by view."""
    laid_out = (
        by_view(loss, views, "loss", "auto"),
        by_view(transform, views, "transform"),
        by_view(top_features, views, "top_features"),
        by_view(size_factors, views, "size_factors"),
    )
    given_once = not (size_factors is None or isinstance(size_factors, Mapping | bool))
    return {view: ViewRequest._make([*(own[view] for own in laid_out), given_once]) for view in views}


def prepare_view(
    data: Data, name: str, mask: Block | None, codes: Array, policy: LossPolicy, request: ViewRequest
) -> FitView:
    """Nothing in it depends on the hidden entries. `codes` are the group numbers of all samples."""
    view, rows = data[name], data.rows(name)
    matrix = view.matrix if mask is None else hide(view.matrix, mask)
    summary = summarise(matrix, name, view.features, codes[rows], int(codes.max()) + 1)
    if not summary.row_count.any():
        cause = "missing" if mask is None else "missing or hidden by `holdout` (True hides an entry)"
        raise InputError(f"View {name!r}: every entry is {cause}. Leave the view out, or check it.")
    is_auto = isinstance(request.loss, str) and request.loss == "auto"
    family = policy.family(policy.auto.get(kind_of(summary), "squared") if is_auto else request.loss, name)
    sizes, rule = None, None
    if policy.has_size_factors:
        sizes, rule = _size_factors(data, name, View(matrix, view.samples, view.features), family, request)
    return FitView(name, matrix, rows, view.features, summary, mask, family, sizes, rule)


def _size_factors(
    data: Data, name: str, view: View, family: Family, request: ViewRequest
) -> tuple[Array | None, SizeRule | None]:
    given, rule, sizes = request.size_factors, None, np.ones(len(data.samples))
    if not family.describes_counts or given is False:
        if not (given is None or isinstance(given, bool) or request.sizes_are_for_counts):
            raise InputError(f"View {name!r}: size factors need a count loss, not {family.label}.")
        return None, None
    if given is None or given is True:
        rule, sizes[data.rows(name)] = SizeRule.trained(view)
        return sizes, rule
    sizes[data.rows(name)] = given_size_factors(given, data, name, family)
    return sizes, rule


def given_size_factors(given: Any, data: Data, name: str, family: Family) -> Array:
    """For each row of a view, from numbers by sample or from the name of a metadata column."""
    if isinstance(given, str):
        if given not in data.metadata.columns:
            raise InputError(f"`size_factors` names the column {given!r}, which the metadata do not have.")
        given = data.metadata[given].iloc[data.rows(name)].set_axis(data[name].samples)
    sizes = size_factors_by_view(given, {name: data[name].samples}, {name: family})[name]
    if not sizes.all():
        raise InputError(f"View {name!r}: some size factors are 0. Leave those samples out.")
    return np.asarray(sizes, float)
