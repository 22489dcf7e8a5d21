import numpy as np
import pandas as pd
import pytest

import factorcheck as fc


@pytest.fixture
def visits():
    """Twelve patients with ten visits each. One factor varies in all, and one marks a single patient."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(12), 10)
    scores = np.column_stack([3 * rng.normal(size=120), 5.0 * (patient == 4)])
    ids = pd.Index([f"s{number}" for number in range(120)])
    values = pd.DataFrame(scores @ rng.normal(size=(2, 80)) + rng.normal(size=(120, 80)), ids)
    return values, pd.DataFrame({"patient": [f"p{own}" for own in patient], "arm": patient % 2}, ids)


def test_a_factor_of_one_subject_does_not_come_back_in_the_others(visits):
    values, metadata = visits
    model, data = fc.fit_factors(values, 2), fc.read_data(values, metadata=metadata)
    assert fc.stability(model, values).factors["stable"].tolist() == [True, True]
    for keywords in ({"subject": "patient"}, {}):
        result = fc.stability(model, data, **keywords)
        assert result.factors["stable"].tolist() == [True, False]
        assert "'patient' were kept in the same half" in repr(result)


def test_subjects_that_are_the_groups_are_in_both_halves(visits):
    data = fc.read_data(visits[0], metadata=visits[1])
    model = fc.fit_factors(data, 1, groups="patient")
    assert fc.stability(model, data, subject="patient").factors["stable"].all()
