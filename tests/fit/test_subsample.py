import numpy as np
import pandas as pd

import factorcheck as fc
from factorcheck.fit.inputs import FitInput
from factorcheck.fit.subsample import representative_samples


def test_rare_groups_views_and_levels_are_represented():
    ids = pd.Index([f"s{number}" for number in range(2000)])
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4)), ids)
    data = fc.read_data({"all": values, "few": values.iloc[100:108]})
    groups = pd.Series(["rare"] * 5 + ["common"] * 1995, ids)
    site = pd.DataFrame({"site": ["b"] * 1988 + ["a"] * 6 + ["c"] * 6}, ids)
    chosen = representative_samples(FitInput.masked(data, {}, groups, covariates=site), 50, 10)
    assert chosen[:5].all() and chosen[100:108].all() and chosen[1988:].all()
    assert 50 <= chosen.sum() <= 50 + 5 + 8 + 12
