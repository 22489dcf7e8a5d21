"""Ids that have no partner."""

from factorcheck.checks.checkup import Checkup
from factorcheck.checks.finding import Observation, Verdict, level_of
from factorcheck.checks.kind import Kind, whole_study
from factorcheck.core.errors import counted, listing

_PLACES = {"model": "in the model but not in the data", "data": "in the data but not in the model"}


@Kind(
    "Ids",
    "Ids without a partner",
    order=50,
    scope=whole_study,
    chart="views",
    has_table_rows=False,
    is_input_fault=True,
    advice={
        "warning": "The figures may then differ from the fitter's. Check the spelling of the ids, and that "
        "these are the tables that the model was fitted to.",
        "note": "That is as expected if the model was fitted to a selection.",
    },
)
def unmatched_ids(checkup: Checkup) -> Verdict:
    """One finding for all views. Samples that one view lacks are ordinary, and so are unfitted features."""
    study = checkup.variance.study
    table = study.unmatched[study.unmatched["only_in"].isin(list(_PLACES))]
    if table.empty:
        return None
    serious = (table["kind"] == "sample") | ((table["kind"] == "feature") & (table["only_in"] == "model"))
    table = table.assign(harmless=~serious).sort_values("harmless", kind="stable")
    parts = []
    for (kind, only_in), own in table.groupby(["kind", "only_in"], sort=False):
        ids = own["id"].unique()
        where = "" if kind == "view" else f" of {listing(own['view'].unique(), 3)}"
        parts.append(f"{counted(len(ids), kind)}{where} {_PLACES[only_in]} ({listing(ids, 3)})")
    samples, features = (table["id"][table["kind"] == kind].unique() for kind in ("sample", "feature"))
    message = f"Left out of every figure: {'; '.join(parts)}."
    level, views = level_of(serious.any()), table["view"].unique()
    return Observation(level, len(samples) + len(features), message, views, samples, features)
