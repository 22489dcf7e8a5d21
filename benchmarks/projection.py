"""Projecting raw counts on a rank-10 model of them: the time in yardsticks, and how well scores come back."""

from functools import partial

from real import cells, yardstick
from timing import best_time

import factorcheck as fc

if __name__ == "__main__":
    counts = fc.read_data(cells("pbmc_facs"))
    for fit, loss in [
        (fc.fit_factors, "negative_binomial"),
        (fc.fit_nmf, "negative_binomial"),
        (fc.fit_nmf, "kl"),
    ]:
        model = fit(counts, 10, loss=loss)
        seconds, scores = best_time(partial(fc.project, model, counts), repeats=1)
        error = (scores - model.scores).abs().max(axis=None)
        print(
            f"{fit.__name__:<12}{loss:<20}{seconds / yardstick():5.2f} yardsticks; scores within {error:.1g}"
        )
