"""For every kind, the message is plain, and its numbers and names are those of the finding's chart."""

import re

import numpy as np
import pandas as pd
import pytest

import factorcheck as fc
from factorcheck.checks.kinds import KINDS
from factorcheck.report.tables import inputs
from factorcheck.simulation.faults import FAULTS
from tests.checks.studies import centred, lopsided, new_samples, svd, the, with_faint_link


def planted(kind):
    fit = None if kind in ("depth_factor", "residual_structure", "mean_variance") else svd
    types = "counts" if kind == "mean_variance" else "gaussian"
    study = fc.simulate(150, (120, 60), 4, faults=kind, fit=fit, types=types)
    return fc.check(study.model, study.data, positions={"view1": study.positions["view1"]})


def blended():
    """One factor stands for two, each of one view."""
    scores, loadings, data = centred(300)
    other = np.random.default_rng(1).standard_normal((300, 1))
    data["b"] += (other - scores[:, :1]) @ loadings["b"][:, :1].T
    scores[:, :1] = (scores[:, :1] + other) / 2
    return fc.check(fc.Model(scores, loadings), data)


def along_a_line():
    scores, loadings, data = centred()
    data["a"] += np.outer(np.sin(np.arange(120) / 8), np.random.default_rng(1).standard_normal(80))
    return fc.check(fc.Model(scores, loadings), data, coordinates=np.arange(120))


def refitted():
    data = fc.simulate(60, 40, 2).data
    model = fc.fit_nmf(data.to_frame().clip(lower=0), 6, loss="squared")
    return fc.check(model, data).with_stability(
        fc.stability(model, data.to_frame().clip(lower=0), n_splits=2)
    )


OTHERS = {
    "weak_sharing": blended,
    "sample_pattern": along_a_line,
    "unstable_factor": refitted,
    "novel_samples": lambda: fc.check_new(*new_samples(30)),
    "hidden_sharing": lambda: fc.check(*with_faint_link()),
    "dominant_view": lopsided,
    "nonadditive_energies": lopsided,
    "not_projection": lopsided,
}


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"unmatched_ids"}))
def test_message_and_chart_agree(kind):
    assert kind in OTHERS or kind in FAULTS
    finding = the(OTHERS[kind]() if kind in OTHERS else planted(kind), kind)
    evidence, seen = finding.evidence, finding.message.removesuffix(finding.advice)
    drawn = {evidence.text(value) for value in (*evidence.values, evidence.limit)}
    quoted = re.findall(r"-?[\d,]*\d\.\d+%?", re.sub(r"'.*?'", "", seen))
    assert evidence.text() in seen
    assert set(quoted) <= drawn
    named = getattr(finding, f"{evidence.of}s", ())
    if evidence.of and kind != "ordered_region":
        assert set(evidence.labels[: evidence.marked]) <= set(named)
        assert repr(evidence.labels[0]) in seen
    assert pd.notna(evidence.values[0])
    assert not re.search(r"`|\w_\w+\(|\w\.[a-z]", finding.message)


def test_unmatched_ids_are_counted_as_in_the_linked_table():
    study = fc.simulate(150, 80, 3)
    frame = study.data.to_frame()
    result = fc.check(study.model, frame.iloc[7:, 3:])
    message, row = the(result, "unmatched_ids").message, inputs(result).frame.iloc[0]
    assert (row["samples unmatched"], row["features unmatched"]) == (7, 3)
    assert re.findall(r"(\d+) (sample|feature)s", message) == [("7", "sample"), ("3", "feature")]
    assert repr(frame.index[0]) in message
    assert repr(frame.columns[0]) in message
