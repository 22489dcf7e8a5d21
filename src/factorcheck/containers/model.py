"""A factor model of one or more views."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from factorcheck.containers import model_parts
from factorcheck.containers.data import UNNAMED, Data, chosen_view, join_samples
from factorcheck.containers.records import FitRecord, Origin
from factorcheck.containers.tables import finite_frame, float_frame
from factorcheck.core.errors import InputError, counted, listing, require_choice, require_holdable
from factorcheck.core.ids import as_text, has_ids, require_unique
from factorcheck.core.notes import Note, notes_from, notes_table
from factorcheck.core.types import Array

#: The components of a model that is known only by its fitted matrices.
FITTED_PARTS = ("shared", "specific")


class Model:
    """The fit `g(scores @ loadings.T + intercepts)` of each view.

    `loadings`, `intercepts`, `loss`, `link` and `outliers` are one value or a dict by view; so is `scores`,
    for views that have their own. Inputs are copied.

    Args:
        scores: Samples x factors.
        loadings: Features x factors.
        intercepts: One per feature or, with `groups`, groups x features. Zero by default.
        loss: "squared", "kl", "is", a number (beta-divergence), "bernoulli" or "poisson".
        link: "log" or "softplus", for the Poisson loss.
        nonnegative: Whether the scores of new samples are kept non-negative.
        shared: The names of the shared factors. By default, those that are active in two views or more.
        groups: A group label for each sample. Feature means are then taken within groups.
        outliers: A samples x features term that the fit set aside, dense or sparse.

    Attributes:
        factors: The factors' names.
        samples: The ids of all samples.
        losses: The loss object of each view.
        data: The data that came with the model, if any.
        weights: By view, each feature's weight in the objective, where the fit had weights.
        fit: The settings, loss trace and convergence of a fit made by factorcheck.
        origin: The tool that an imported model came from.
        notes: What was recovered or assumed while reading or fitting.
    """

    def __init__(
        self,
        scores: Any,
        loadings: Any,
        *,
        intercepts: Any = None,
        loss: Any = "squared",
        link: Any = None,
        nonnegative: bool = False,
        shared: Iterable[str] | None = None,
        groups: Any = None,
        outliers: Any = None,
    ) -> None:
        tables = _named_views(loadings, "loadings")
        frames = {view: finite_frame(table, f"View {view!r}, loadings") for view, table in tables.items()}
        self.scores, self.loadings = _pair_factors(scores, frames)
        self.factors: list[str] = list(next(iter(self.loadings.values())).columns)
        #: By view, the fitted matrices of a model made by `from_fitted`.
        self.parts: dict[str, dict[str, pd.DataFrame]] = {}
        self._describe(intercepts, loss, link, shared, groups, outliers)
        self.nonnegative = bool(nonnegative)

    @classmethod
    def from_fitted(
        cls, shared: Any = None, specific: Any = None, *, intercepts: Any = None, groups: Any = None
    ) -> Model:
        """A squared-error model known only by its fitted matrices, as JIVE and its kin give them.

        Its two components are `shared` and `specific`: each a samples x features matrix or a dict of them
        by view. One that is left out is zero. NaN is allowed where the data are missing.
        """
        parts: dict[str, dict[str, pd.DataFrame]] = {}
        for part, given in zip(FITTED_PARTS, (shared, specific), strict=True):
            for view, table in ({} if given is None else _named_views(given, part)).items():
                parts.setdefault(view, {})[part] = float_frame(table, f"View {view!r}, {part} fit")
        if not parts:
            raise InputError("No fitted matrices were given. Pass `shared`, `specific` or both.")
        model = cls.__new__(cls)
        model.parts = {view: _complete_parts(given, view) for view, given in parts.items()}
        model.scores = {view: pd.DataFrame(index=own["shared"].index) for view, own in model.parts.items()}
        model.loadings = {
            view: pd.DataFrame(index=own["shared"].columns) for view, own in model.parts.items()
        }
        model.factors, model.nonnegative = list(FITTED_PARTS), False
        model._describe(intercepts, "squared", None, ["shared"], groups, None)
        return model

    def _describe(
        self, intercepts: Any, loss: Any, link: Any, shared: Any, groups: Any, outliers: Any
    ) -> None:
        ids = {view: self.view_scores(view).index for view in self.views}
        for view, index in ids.items():
            require_unique(index, f"View {view!r}: the model's sample ids")
        self.samples, self._rows, notes = join_samples(ids)
        self.losses = model_parts.losses_by_view(loss, link, self.views)
        self.shared = None if shared is None else self._known_factors(shared)
        self.groups = None if groups is None else model_parts.sample_groups(groups, self.samples)
        self.intercepts = {
            view: model_parts.view_intercepts(given, self.loadings[view].index, self.groups, view)
            for view, given in model_parts.by_view(intercepts, self.views, "intercepts").items()
        }
        self.outliers = {
            view: model_parts.entry_table(
                given, ids[view], self.loadings[view].index, f"View {view!r}, outliers"
            )
            for view, given in model_parts.by_view(outliers, self.views, "outliers").items()
            if given is not None
        }
        features = {view: table.index for view, table in self.loadings.items()}
        labels = pd.Series(groups) if isinstance(groups, Mapping) else groups
        #: Where scores or loadings have no ids, those of the arguments that were paired with them in order.
        self.implied_ids = [
            *model_parts.implied_ids(ids, "sample", groups=labels, outliers=outliers),
            *model_parts.implied_ids(features, "feature", intercepts=intercepts, outliers=outliers),
        ]
        self.data: Data | None = None
        self.weights: dict[str, pd.Series] = {}
        self.fit: FitRecord | None = None
        self.origin: Origin | None = None
        self.notes = notes_table(notes)

    def _known_factors(self, names: Any) -> list[str]:
        given = [as_text(name) for name in ([names] if np.isscalar(names) else names)]
        unknown = [name for name in given if name not in self.factors]
        if unknown:
            raise InputError(
                f"`shared` names {listing(unknown)}, but the factors are {listing(self.factors, 20)}. "
                "List factors by name."
            )
        return [name for name in self.factors if name in given]

    @property
    def views(self) -> list[str]:
        """The names of the views."""
        return list(self.loadings)

    @property
    def loss(self) -> dict[str, str | float]:
        """Each view's loss, as the constructor takes it."""
        return {view: loss.spec for view, loss in self.losses.items()}

    @property
    def link(self) -> dict[str, str]:
        """Each view's link."""
        return {view: loss.link for view, loss in self.losses.items()}

    @property
    def has_common_scores(self) -> bool:
        """Whether all views use the same scores."""
        return not isinstance(self.scores, dict)

    def view_scores(self, view: str) -> pd.DataFrame:
        """The scores that a view uses."""
        require_choice("view", view, self.loadings)
        return self.scores if self.has_common_scores else self.scores[view]

    def rows(self, view: str) -> Array:
        """For each row of a view's scores, its position in `samples`."""
        return self._rows[view]

    def group_codes(self) -> Array:
        """For each of `samples`, the number of its group; all 0 without groups."""
        if self.groups is None:
            return np.zeros(len(self.samples), dtype=np.intp)
        return np.asarray(self.groups.cat.codes, dtype=np.intp)

    def fitted(self, view: str | None = None) -> pd.DataFrame:
        """The fitted values of a view on the data's scale, without any outlier term."""
        view = chosen_view(view, self.views)
        scores, loadings = self.view_scores(view), self.loadings[view]
        if self.origin is not None and not self.origin.unsaved.get(view, {}).get("holds_processed"):
            self.origin.require_units(view)
        require_holdable(
            f"The fit of view {view!r}",
            len(scores),
            len(loadings),
            "Multiply the rows of `scores` and `loadings` that you need.",
        )
        eta = scores.to_numpy(float) @ loadings.to_numpy(float).T
        eta += np.atleast_2d(self.intercepts[view])[
            0 if self.groups is None else self.group_codes()[self.rows(view)]
        ]
        for part in self.parts.get(view, {}).values():
            eta += part.to_numpy()
        return pd.DataFrame(
            self.losses[view].mean(eta), index=scores.index, columns=loadings.index, copy=False
        )

    def with_details(self, *, notes: Iterable[Note] = (), **attributes: Any) -> Model:
        """A shallow copy with more notes and with attributes such as `data`, `fit` or `origin` replaced."""
        model = copy.copy(self)
        for name, value in attributes.items():
            require_choice("model attribute", name, vars(self))
            setattr(model, name, value)
        model.notes = notes_table([*notes_from(model.notes), *notes])
        return model

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole model to one HDF5 file, which `read_model` opens."""
        from factorcheck.containers.model_file import write_model

        write_model(self, path)

    def __repr__(self) -> str:
        lines = [f"Model: {counted(len(self.factors), 'factor')}, {counted(len(self.samples), 'sample')}"]
        for view, loadings in self.loadings.items():
            lines.append(f"  {view}: {counted(len(loadings), 'feature')}, {self.losses[view].label}")
        for note in notes_from(self.notes):
            lines.append(f"  {note.level}: {note.view}{': ' * bool(note.view)}{note.message}")
        return "\n".join(lines)


def _named_views(tables: Any, what: str) -> dict[str, Any]:
    if not isinstance(tables, Mapping):
        return {UNNAMED: tables}
    if not tables and what == "loadings":
        raise InputError("`loadings` is empty. Pass the loadings of at least one view.")
    return {str(view): table for view, table in tables.items()}


def _pair_factors(scores: Any, loadings: dict[str, pd.DataFrame]) -> tuple[Any, dict[str, pd.DataFrame]]:
    """Scores and loadings over one list of factors. A view that lacks a factor gets zeros for it."""
    if not isinstance(scores, Mapping):
        common, named = model_parts.name_factors(finite_frame(scores, "Scores"), loadings)
        return common, {
            view: own.reindex(columns=common.columns, fill_value=0.0) for view, own in named.items()
        }
    own_scores, named = {}, {}
    for view, given in model_parts.by_view(scores, loadings, "scores").items():
        if given is None:
            raise InputError(f"View {view!r} has loadings but no scores. Add them to the `scores` dict.")
        frame = finite_frame(given, f"View {view!r}, scores")
        own_scores[view], paired = model_parts.name_factors(frame, {view: loadings[view]})
        named |= paired
    factors = list(dict.fromkeys(name for table in own_scores.values() for name in table.columns))
    padded_scores, padded_loadings = (
        {view: table.reindex(columns=factors, fill_value=0.0) for view, table in tables.items()}
        for tables in (own_scores, named)
    )
    return padded_scores, padded_loadings


def _complete_parts(given: dict[str, pd.DataFrame], view: str) -> dict[str, pd.DataFrame]:
    """Both fitted matrices of a view, on the same rows and columns."""
    samples, features = (
        next((table.axes[axis] for table in given.values() if has_ids(table.axes[axis])), first)
        for axis, first in enumerate(next(iter(given.values())).axes)
    )
    parts = {}
    for part in FITTED_PARTS:
        values, what = np.zeros((len(samples), len(features))), f"View {view!r}, {part} fit"
        if part in given:
            table = given[part]
            if table.shape != values.shape:
                raise InputError(
                    f"{what}: the shape is {table.shape}, but the other part's is {values.shape}."
                )
            rows = model_parts.order_like(table.index, samples, what, "sample")
            values = table.to_numpy()[
                np.ix_(rows, model_parts.order_like(table.columns, features, what, "feature"))
            ]
        parts[part] = pd.DataFrame(values, index=samples, columns=features, copy=False)
    return parts
