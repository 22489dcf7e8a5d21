"""Running a solver until it stops, from several seeded starts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Generic, Protocol, TypeVar

import numpy as np

from factorcheck.core.errors import InputError, counted, whole_number
from factorcheck.core.notes import Note
from factorcheck.core.progress import progress
from factorcheck.matrix.threads import single_blas_thread


class Solver(Protocol):
    """One start of an iterative fit."""

    def step(self) -> float:
        """Make one iteration and give the objective, which is to be minimised."""

    def objective_scale(self) -> float:
        """The positive size against which a fall in the objective counts as small."""


AnySolver = TypeVar("AnySolver", bound=Solver)


@dataclass(frozen=True)
class Stopping:
    """A fit has converged once the objective moves by under `tolerance` of its scale an iteration."""

    tolerance: float
    max_iterations: int
    #: The iterations over which the movement is averaged, so that one idle step does not end the fit.
    window: int = 5

    def __post_init__(self) -> None:
        non_negative("tolerance", self.tolerance)
        whole_number("max_iterations", self.max_iterations)

    def is_met(self, trace: Sequence[float], scale: float) -> bool:
        """Whether a fit with this trace has converged."""
        recent = trace[-self.window - 1 :]
        limit = self.tolerance * self.window * scale
        return len(recent) > self.window and max(recent) - min(recent) <= limit


@dataclass(frozen=True)
class Run(Generic[AnySolver]):
    """A solver that has stopped."""

    solver: AnySolver
    trace: tuple[float, ...]
    converged: bool

    def notes(self) -> list[Note]:
        """A warning, if the run was cut short."""
        if self.converged:
            return []
        message = (
            f"The fit had not converged after {counted(len(self.trace), 'iteration')}, so its factors may "
            "still change. Raise max_iterations, or lower the rank."
        )
        return [Note("", "convergence", message, "warning")]


def generator(seed: int, *stream: int) -> np.random.Generator:
    """Random numbers for one use of a seed. Different `stream` numbers give independent ones."""
    return np.random.default_rng(np.random.SeedSequence(whole_number("seed", seed, 0), spawn_key=stream))


def run(solver: AnySolver, stopping: Stopping, label: str) -> Run[AnySolver]:
    """Iterate under a progress bar. Control returns to Python at each block, so Ctrl-C acts promptly."""
    trace: list[float] = []
    with single_blas_thread(), progress(label, stopping.max_iterations) as advance:
        while len(trace) < stopping.max_iterations:
            trace.append(float(solver.step()))
            advance()
            if stopping.is_met(trace, solver.objective_scale()):
                return Run(solver, tuple(trace), True)
    return Run(solver, tuple(trace), False)


def best_run(
    begin: Callable[[int, np.random.Generator], AnySolver],
    n_starts: int,
    seed: int,
    stopping: Stopping,
    label: str,
) -> Run[AnySolver]:
    """Run `begin(number, random)` for each start, and keep the one with the lowest final objective."""
    count = whole_number("n_starts", n_starts)

    def run_start(number: int) -> Run[AnySolver]:
        title = label if count == 1 else f"{label}, start {number + 1} of {count}"
        return run(begin(number, generator(seed, number)), stopping, title)

    with single_blas_thread():
        return min(map(run_start, range(count)), key=lambda finished: finished.trace[-1])


def non_negative(name: str, value: object) -> float:
    """`value` as a finite float of 0 or more."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a number of 0 or more, not {value!r}.")
    return float(value)
