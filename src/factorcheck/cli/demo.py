"""`factorcheck demo`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import factorcheck as fc
from factorcheck.cli.common import CheckOptions, RunOptions
from factorcheck.cli.console import say

if TYPE_CHECKING:
    from factorcheck.simulation.study import Simulation

SAMPLES, RANK = 200, 5
FEATURES = {"rna": 400, "methylation": 150, "protein": 60}
FAULTS = {"sample_swap": "rna", "sample_concentration": "protein", "ordered_region": "methylation"}
PLANTED = (
    "Planted: two samples swapped in rna, a noisy sample in protein and a shifted region in methylation."
)


def demo(
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("factorcheck-demo"),
    running: RunOptions | None = None,
) -> int:
    """Simulate a study with a few faults, fit it and check it.

    Args:
        output: A folder for report.html, summary.json and tables/*.csv.
    """
    checking = CheckOptions(output=output)
    checking.require_writable("check", [])
    with (running or RunOptions()).applied():
        study = fc.simulate(SAMPLES, FEATURES, RANK, faults=FAULTS)
        say(_introduction(study) + "\n")
        return checking.finish(checked(study))


def checked(study: Simulation) -> fc.Check:
    """Fit the study and check the fit, which is labelled as simulated."""
    from factorcheck.core.notes import Note

    label = Note("", "simulated", PLANTED)
    model = fc.fit_factors(study.data, RANK).with_details(notes=[label])
    return fc.check(model, study.data, positions={"methylation": study.positions["methylation"]})


def _introduction(study: Simulation) -> str:
    from factorcheck.core.text import wrap

    lines = [f"A simulated study of {SAMPLES} samples in {len(FEATURES)} views, with these faults planted:"]
    for fault in study.planted:
        features = fault.features
        where = f"{features[0]} to {features[-1]}" if features else " and ".join(fault.samples)
        lines.append(wrap(f"{fault.views[0]}, {where}: {fault.description}", "  - ", "    "))
    return "\n".join(lines)
