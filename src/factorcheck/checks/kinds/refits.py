"""Factors that do not come back when the model is refitted."""

import numpy as np

from factorcheck.checks.checkup import Checkup
from factorcheck.checks.finding import Evidence, Observation, Unable, Verdict, level_of
from factorcheck.checks.kind import Kind, whole_study
from factorcheck.checks.robust import worst_first
from factorcheck.core.errors import counted, listing
from factorcheck.selection.stability import STABLE

_CAUSES = "Such a factor is weak, or mixes with another of like size: do not interpret it on its own."


@Kind(
    "Stability",
    "Unstable factors",
    order=115,
    scope=whole_study,
    chart="stability",
    advice={
        "samples": f"{_CAUSES} The fit found support for it, so a lower rank would only merge it with "
        "others. Pinning it down takes more samples.",
        "rank": f"{_CAUSES} If the rank is more than the data support, choose it by held-out "
        "error{option}, and test again. Otherwise it takes more samples.",
    },
)
def unstable_factor(checkup: Checkup) -> Verdict:
    """A warning if one of them is among the larger half of the factors. The weakest seldom come back."""
    if checkup.stability is None:
        return Unable("The model was not refitted to halves of the samples.")
    table = checkup.stability.factors
    values = table["reproducibility"].to_numpy(float)
    named = worst_first(-values, ~table["stable"].to_numpy(bool) & ~np.isnan(values))
    if not len(named):
        return None
    factors = table.index[named]
    shares = checkup.variance.factors["headline_share"].abs().groupby(level="factor").max()
    evidence = Evidence.of_named("Reproducibility", "factor", table.index, values, named)
    message = (
        f"{counted(len(named), 'factor')} of {len(table)} did not come back in separate halves of the "
        f"samples: {listing(factors)}. The least stable has a reproducibility of {evidence.text()}, on a "
        "scale from 0 to 1."
    )
    level = level_of((shares.reindex(factors) >= shares.median()).any())
    evidence = evidence.beside(STABLE, "Stable")
    fit = checkup.model.fit  # The factor model keeps only the factors that the data support.
    case = "samples" if fit and fit.method == "factors" else "rank"
    words = {"option": checkup.option(nmf=("rank", "auto"))}
    return Observation(
        level, values[named[0]], message, factors=factors, case=case, words=words, evidence=evidence
    )
