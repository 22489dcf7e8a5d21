"""The generalised Kullback-Leibler divergence: the Poisson likelihood without a link."""

from dataclasses import dataclass

from factorcheck.families.beta import BetaDivergence


@dataclass(frozen=True, eq=False, kw_only=True)
class KullbackLeibler(BetaDivergence):
    names = ("kl", "kullback-leibler")
    label = "Kullback-Leibler"
    is_linear_at_zero = describes_counts = True

    beta: float = 1.0


KULLBACK_LEIBLER = KullbackLeibler()
