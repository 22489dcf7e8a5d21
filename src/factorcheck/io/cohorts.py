"""A MuData whose modalities are sets of samples with the same features, as one view."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from factorcheck.core.errors import counted, listing
from factorcheck.io.parsed import ParsedView
from factorcheck.matrix.stacked import Stacked
from factorcheck.model.data import COHORT, View

#: Cohorts have over this share of the smallest one's features in common; different assays have few or none.
SHARED_FEATURES = 0.5


def are_cohorts(found: Mapping[str, ParsedView], shares_features: bool) -> bool:
    """Whether no sample is in two views, or the container says that they share features and not samples."""
    views = [own.view for own in found.values()]
    if len(views) < 2 or not all(view.features.is_unique for view in views):
        return False
    is_alike = len(_common_features(views)) > SHARED_FEATURES * min(len(view.features) for view in views)
    return is_alike and (shares_features or _all_samples(views).is_unique)


def stacked_cohorts(found: Mapping[str, ParsedView]) -> ParsedView:
    """On the features that all have, with each sample's cohort in its metadata."""
    views = [own.view for own in found.values()]
    features, samples = _common_features(views), _all_samples(views)
    cohorts = pd.Categorical(np.repeat(list(found), [len(view.samples) for view in views]), list(found))
    remarks = [
        *dict.fromkeys(remark for own in found.values() for remark in own.remarks),
        f"The modalities {listing(found)} are cohorts with the same features, so they are one view. The "
        f"metadata column {COHORT!r} holds them, and a fit takes them as its groups.",
    ]
    if not samples.is_unique:
        samples = samples + "-" + pd.Index(cohorts.astype(str))
        remarks.append("The cohorts use the same sample ids, so each id has '-' and its cohort appended.")
    if lost := len(reduce(pd.Index.union, (view.features for view in views))) - len(features):
        remarks.append(f"Left out {counted(lost, 'feature')} that some cohort lacks.")
    parts = [view.with_features(features, name) for name, view in zip(found, views, strict=True)]
    # Maps of single cohorts are in unrelated coordinates, and have their cohort in their keys.
    joint = [key for key in parts[0].embeddings if all(key in part.embeddings for part in parts)]
    places = {key: np.vstack([part.embeddings[key] for part in parts]) for key in joint}
    matrix = Stacked([part.matrix for part in parts])
    annotation = pd.concat([_annotation(own) for own in found.values()]).set_axis(samples)
    view = replace(parts[0], matrix=matrix, samples=samples, features=features, embeddings=places)
    return ParsedView(view, [annotation.assign(**{COHORT: cohorts})], remarks)


def _annotation(found: ParsedView) -> pd.DataFrame:
    tables = [table.reindex(found.view.samples) for table in found.metadata if table.index.is_unique]
    table = pd.concat(tables, axis=1)
    return table.loc[:, ~table.columns.duplicated(keep="last")]


def _common_features(views: list[View]) -> pd.Index:
    return reduce(lambda kept, own: kept[kept.isin(own)], (view.features for view in views))


def _all_samples(views: list[View]) -> pd.Index:
    return views[0].samples.append([view.samples for view in views[1:]])
