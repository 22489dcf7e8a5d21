"""Naming a model's factors after the reference signatures that they resemble."""

from typing import Any

import numpy as np
import pandas as pd

from factorcheck.core.errors import InputError, listing, require_choice
from factorcheck.core.ids import has_ids, mismatch_hint, pair_features
from factorcheck.core.types import Array
from factorcheck.linalg.matching import cosines
from factorcheck.model.data import chosen_view
from factorcheck.model.model import Model
from factorcheck.study.prepare import as_reference

#: A cosine over less than this part of the shorter list of features says little about either side.
LEAST_OVERLAP = 0.5


def match_signatures(model: Any, reference: Any, *, view: str | None = None) -> pd.DataFrame:
    """For each factor, the reference signature whose loadings are most like its own, by cosine similarity.

    Features are paired by name, and any scaling of them is undone, unless a table fits it better.
    Several factors may match one signature, and a factor that blends two
    signatures may match neither well. The factors of a signed model match with either sign.

    Args:
        model: A `Model`, or a file that `read_model` opens.
        reference: A table of features x signatures, a file that holds one, or another model.
        view: The model's view, if it has several.

    Returns:
        A row for each factor: the best `signature` and its `cosine`, the `runner_up` and its
        `runner_up_cosine`, and the `n_features` compared. An empty factor has no match.
    """
    own, known = as_reference(model), as_reference(reference)
    require_choice("view", name := chosen_view(view, own.views), own.views)
    if len(known.views) > 1:
        require_choice("The reference's view", name, known.views)
    known_view = name if name in known.views else known.views[0]
    loadings, signatures = _loadings(own, name), _loadings(known, known_view)
    are_logs = _is_of_logs(own, name), _is_of_logs(known, known_view)
    # A table with negative values may well be of logs; one without is taken for amounts.
    if are_logs[0] != are_logs[1] and (signatures if are_logs[0] else loadings).to_numpy().min() >= 0:
        of_logs, other = ("model", "reference") if are_logs[0] else ("reference", "model")
        raise InputError(
            f"The {of_logs} describes logs and the {other} amounts, so their cosines would mislead. Fit "
            f'without logs (fit_nmf with transform="none"). If the {other} is of logs too, pass the '
            f"{of_logs}'s table of loadings instead."
        )
    places = _places(loadings.index, signatures.index)
    pairs = [(loadings, signatures)]
    if own.scores is None or known.scores is None:
        # A bare table does not say its units, and may be in the other model's standard deviations.
        pairs.append((own.loadings[name], known.loadings[known_view]))
    alike = max(
        (cosines(one.to_numpy()[places >= 0], other.to_numpy()[places[places >= 0]]) for one, other in pairs),
        key=lambda found: np.abs(found).max(axis=1).sum(),
    )
    closeness = alike if loadings.to_numpy().min() >= 0 else np.abs(alike)
    table = pd.DataFrame(index=loadings.columns.rename("factor"))
    ranked, factors = np.argsort(-closeness, axis=1, kind="stable").T, np.arange(len(alike))
    for columns, found in zip(
        (("signature", "cosine"), ("runner_up", "runner_up_cosine")), ranked, strict=False
    ):
        table[columns[0]], table[columns[1]] = signatures.columns[found], alike[factors, found]
    table = table.reindex(columns=["signature", "cosine", "runner_up", "runner_up_cosine"])
    table.loc[~alike.any(axis=1)] = np.nan
    return table.assign(n_features=np.count_nonzero(places >= 0))


def _loadings(model: Model, view: str) -> pd.DataFrame:
    """In the data's own units, where the model scaled its features."""
    if model.parts:
        raise InputError("A model that is known only by its fitted matrices has no loadings to match.")
    loadings, transform = model.loadings[view], model.transform.get(view)
    if transform is None or not (transform.unit_variance or transform.deviations):
        return loadings
    if transform.deviations is None:
        raise InputError(
            "The model's loadings are in each feature's standard deviations, which it does not hold. Read it "
            "with the data that were fitted."
        )
    return loadings.mul(np.array(transform.deviations)[transform.places_of(loadings.index)], axis=0)


def _is_of_logs(model: Model, view: str) -> bool:
    transform = model.transform.get(view)
    return not model.losses[view].link.is_identity or (transform is not None and transform.log1p)


def _places(features: pd.Index, known: pd.Index) -> Array:
    """Each of the model's features among the reference's; -1 if it is not there."""
    if not (has_ids(features) and has_ids(known)):
        if has_ids(features) or has_ids(known) or len(features) != len(known):
            raise InputError(
                f"The model has {len(features):,} features and the reference {len(known):,}, and they cannot "
                "be paired by name. Give both as tables with the features' names, the features in rows."
            )
        return np.arange(len(features))
    places = pair_features(features, known, "The reference")
    if (count := np.count_nonzero(places >= 0)) < LEAST_OVERLAP * min(len(features), len(known)):
        lacking = features[places < 0]
        raise InputError(
            f"Only {count:,} of the model's {len(features):,} features are in the reference: it lacks "
            f"{listing(lacking, 3)}, and has {listing(known, 3)}.{mismatch_hint(lacking, known)} "
            "Its features go in rows, under the model's names."
        )
    return places
