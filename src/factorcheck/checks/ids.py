"""Ids that have no partner."""

from factorcheck.checks.evidence import Verdict, as_names
from factorcheck.checks.finding import Finding
from factorcheck.core.errors import counted, listing
from factorcheck.study.aligned import Study

_PLACES = {"model": "in the model but not in the data", "data": "in the data but not in the model"}


def unmatched_ids(study: Study) -> Verdict:
    """One finding for all views. Samples that one view lacks are ordinary, and so are unfitted features."""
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
    advice = (
        "The figures may then differ from the fitter's. Check the spelling of the ids, and that these are "
        "the tables that the model was fitted to."
        if serious.any()
        else "That is as expected if the model was fitted to a selection."
    )
    samples, features = (
        as_names(table.loc[table["kind"] == kind, "id"].unique()) for kind in ("sample", "feature")
    )
    return Finding(
        "unmatched_ids",
        "warning" if serious.any() else "note",
        as_names(table["view"].unique()),
        samples,
        features,
        effect=float(len(samples) + len(features)),
        message=f"Left out of every figure: {'; '.join(parts)}. {advice}",
    )
