"""Several measurements of the same samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, counted, listing, require_choice, require_holdable
from factorcheck.core.ids import as_ids, has_ids, mismatch_hint, pair_features, pair_samples, require_unique
from factorcheck.core.notes import Note, notes_table
from factorcheck.core.types import Array
from factorcheck.matrix.base import Matrix
from factorcheck.matrix.blocks import gather
from factorcheck.matrix.borrowed import held
from factorcheck.matrix.cluster import DaskMatrix, is_dask_array
from factorcheck.model.frames import axes_of, is_data_array
from factorcheck.model.tables import labelled

#: The name of a single view that the caller did not name.
UNNAMED = "data"
#: The metadata column for the cohorts of a MuData. A fit takes them as its groups, unless given others.
COHORT = "mudata_cohort"


@dataclass(frozen=True, eq=False)
class View:
    """One measurement, in its own row order. An axis without ids has a default RangeIndex."""

    matrix: Matrix
    samples: pd.Index
    features: pd.Index
    #: Annotation of the features, row for row.
    feature_metadata: pd.DataFrame | None = None
    #: Whether a model's transform has been applied, so that none is applied again.
    is_transformed: bool = False
    #: By `obsm` key, each row's place in a map or in space: two columns, or three.
    embeddings: Mapping[str, Array] = field(default_factory=dict)
    #: If X was read because no layer was named, the layers that lay beside it.
    unread_layers: tuple[str, ...] = ()
    #: Whether the values are centred and scaled already, as an imported model's tool left its own data.
    is_processed: bool = False

    @classmethod
    def of(cls, source: Any, name: str) -> "View":
        """A view of a DataFrame, array, sparse matrix or Dask array with samples in rows."""
        what = f"View {name!r}"
        if is_dask_array(source):
            return cls(DaskMatrix(source, what), *map(pd.RangeIndex, source.shape))
        if is_data_array(source) and is_dask_array(source.data):
            return cls(
                DaskMatrix(source.data, what), *(as_ids(own, f"{what}: ids") for own in axes_of(source))
            )
        values, samples, features = labelled(source, what)
        return cls(held(values, what), samples, features)

    def select(self, rows: Array | None = None, columns: Array | None = None) -> "View":
        """Some rows (ascending) and columns."""
        view = replace(self, matrix=self.matrix.select(rows, columns))
        if rows is not None:
            places = {key: own[rows] for key, own in self.embeddings.items()}
            samples = as_ids(self.samples[rows].astype(str), "Sample ids")
            view = replace(view, samples=samples, embeddings=places)
        if columns is not None:
            annotation = None if self.feature_metadata is None else self.feature_metadata.iloc[columns]
            view = replace(view, features=self.features[columns].astype(str), feature_metadata=annotation)
        return view

    def with_features(self, fitted: pd.Index, name: str) -> "View":
        """The columns of these ids, in their order. None may be lacking."""
        columns = pair_features(fitted, self.features, f"View {name!r}")
        if len(lacking := fitted[columns < 0]):
            raise InputError(f"View {name!r} lacks the features {listing(lacking)}. Pass them all.")
        return self.select(None, columns)


class _Roster(NamedTuple):
    samples: pd.Index
    rows: dict[str, Array]
    notes: list[Note]


class Data:
    """Views of the same samples, matched by id. Made by `read_data`."""

    def __init__(
        self,
        views: Mapping[str, View],
        *,
        metadata: pd.DataFrame | None = None,
        notes: Iterable[Note] = (),
        layer: str | Mapping[str, str] | None = None,
    ) -> None:
        if not views:
            raise InputError("There are no views. Pass at least one table.")
        for name, view in views.items():
            require_unique(view.samples, f"View {name!r}: sample ids")
        self._views = dict(views)
        self._metadata = metadata
        #: What the readers set aside or assumed.
        self.reading_notes = tuple(notes)
        #: The layer that was asked for: one, or by view. A model of these data reads others from it too.
        self.layer = dict(layer) if isinstance(layer, Mapping) else layer

    @property
    def views(self) -> list[str]:
        """The names of the views."""
        return list(self._views)

    def __getitem__(self, view: str) -> View:
        require_choice("view", view, self._views)
        return self._views[view]

    @property
    def samples(self) -> pd.Index:
        """Every sample that any view has, in order of first appearance."""
        return self._roster.samples

    def rows(self, view: str) -> Array:
        """For each row of a view, its position in `samples`."""
        return self._roster.rows[view]

    def require_one_order(self, argument: str) -> None:
        """Refuse values without ids, one for each sample, if the views differ in the order of theirs."""
        if others := [name for name in self._views if (np.diff(self.rows(name)) < 0).any()]:
            raise InputError(
                f"`{argument}` has no sample ids, and the views {self.views[0]!r} and {others[0]!r} differ "
                "in their samples or order, so it could follow either. Pass a Series or DataFrame with ids."
            )

    @property
    def metadata(self) -> pd.DataFrame:
        """Annotation of the samples, with one row for each of `samples`."""
        return self._matched_metadata[0]

    @cached_property
    def embeddings(self) -> dict[str, pd.DataFrame]:
        """The maps in `obsm`, such as "X_umap" or "spatial", with one row for each of `samples`."""
        found: dict[str, pd.DataFrame] = {}
        for name, view in self._views.items():
            for key, places in view.embeddings.items():
                table = pd.DataFrame(places, self.samples[self.rows(name)]).reindex(self.samples)
                found[key] = found[key].fillna(table) if key in found else table
        return found

    @property
    def notes(self) -> pd.DataFrame:
        """What was set aside, assumed or respelled while reading."""
        return notes_table([*self.reading_notes, *self._roster.notes, *self._matched_metadata[1]])

    def to_frame(self, view: str | None = None) -> pd.DataFrame:
        """A dense float64 copy of one view, with the samples that it has."""
        view = chosen_view(view, self.views)
        chosen = self[view]
        require_holdable(f"View {view!r}", *chosen.matrix.shape, "Pass the Data object itself instead.")
        return pd.DataFrame(gather(chosen.matrix), index=chosen.samples, columns=chosen.features, copy=False)

    def with_views(self, views: Mapping[str, View], notes: Iterable[Note] = ()) -> "Data":
        """Other views with this metadata and these notes, and any further ones."""
        return Data(views, metadata=self._metadata, notes=(*self.reading_notes, *notes), layer=self.layer)

    def with_metadata(self, metadata: pd.DataFrame, notes: Iterable[Note] = ()) -> "Data":
        """These views with other metadata, and any further notes."""
        return Data(self._views, metadata=metadata, notes=(*self.reading_notes, *notes), layer=self.layer)

    def __repr__(self) -> str:
        lines = [f"Data: {counted(len(self._views), 'view')}"]
        for name, view in self._views.items():
            n_samples, n_features = view.matrix.shape
            facts = [f"{counted(n_samples, 'sample')} x {counted(n_features, 'feature')}"]
            if view.matrix.is_sparse:
                facts.append("sparse")
            if not view.matrix.in_memory:
                facts.append("lazy")
            lines.append(f"  {name}: {', '.join(facts)}")
        lines += [": ".join(filter(None, ("  note", own.view, own.message))) for own in self.reading_notes]
        return "\n".join(lines)

    @cached_property
    def _roster(self) -> _Roster:
        return join_samples({name: view.samples for name, view in self._views.items()})

    @cached_property
    def _matched_metadata(self) -> tuple[pd.DataFrame, list[Note]]:
        if self._metadata is None:
            return pd.DataFrame(index=self.samples), []
        return match_metadata(self._metadata, self.samples)


def chosen_view(view: object, views: list[str]) -> str:
    """The view that was asked for; a lone one need not be named."""
    if view is None and len(views) > 1:
        raise InputError(f"Name one of the views {listing(views, 20)}.")
    return views[0] if view is None else str(view)


def join_samples(ids: Mapping[str, pd.Index]) -> _Roster:
    """The union of the views' samples, and where each view's rows stand in it."""
    unnamed = [name for name, index in ids.items() if not has_ids(index)]
    if unnamed and len(unnamed) < len(ids):
        raise InputError(
            f"The views {listing(unnamed)} have no sample ids but the others do, so their rows cannot be "
            "paired. Give every view ids (a DataFrame index), or none."
        )
    samples = next(iter(ids.values()))
    if unnamed:
        if any(len(index) != len(samples) for index in ids.values()):
            sizes = ", ".join(f"{name!r} has {len(index):,}" for name, index in ids.items())
            raise InputError(
                f"Views without sample ids must have the same number of rows, but {sizes}. "
                "Samples go in rows: transpose a view, or give the views ids (a DataFrame index)."
            )
        return _Roster(samples, dict.fromkeys(ids, np.arange(len(samples))), [])
    rows, notes = {}, []
    for name, index in ids.items():
        pairing = pair_samples(index, samples, f"View {name!r}")
        new = pairing.positions < 0
        pairing.positions[new] = len(samples) + np.arange(new.sum())
        if new.any():
            samples = samples.append(index[new])
        rows[name] = pairing.positions
        if pairing.respelled:
            notes.append(Note(name, "ids", pairing.describe_respelling()))
    return _Roster(samples, rows, notes)


def match_metadata(metadata: pd.DataFrame, samples: pd.Index) -> tuple[pd.DataFrame, list[Note]]:
    """A table of sample annotation, reordered to `samples`; samples that it lacks get missing values."""
    ids = as_ids(metadata.index, "Metadata: sample ids")
    if not has_ids(ids) and not has_ids(samples) and len(ids) == len(samples):
        return metadata.set_axis(samples), []
    if not has_ids(ids) or not has_ids(samples):
        raise InputError(
            "Metadata and data must both have sample ids, or both have none and the same number of rows. "
            "Put the ids in the index, for example with metadata.set_index('sample')."
        )
    require_unique(ids, "Metadata: sample ids")
    pairing = pair_samples(samples, ids, "Metadata")
    lacking = samples[pairing.positions < 0]
    if len(lacking) == len(samples):
        raise InputError(
            f"Metadata ({listing(ids, 3)}) and data ({listing(samples, 3)}) have no sample ids in common."
            + (mismatch_hint(samples, ids, "both") or " The ids go in the metadata's index or a column.")
        )
    notes = [Note("", "metadata", pairing.describe_respelling())] if pairing.respelled else []
    if len(lacking):
        message = f"No metadata for {counted(len(lacking), 'sample')}: {listing(lacking)}."
        notes.append(Note("", "metadata", message))
    return metadata.reset_index(drop=True).reindex(pairing.positions).set_axis(samples), notes
