"""A progress bar that appears only once work has proved slow."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from factorcheck.core.options import current_options, options

QUIET_SECONDS = 2.0


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each of at most `total` steps. Bars opened inside it stay hidden."""
    due = time.monotonic() + QUIET_SECONDS if current_options().progress else float("inf")
    done = 0
    show: Callable[[int], None] | None = None

    with ExitStack() as stack:
        stack.enter_context(options(progress=False))

        def advance() -> None:
            nonlocal done, show
            done += 1
            if show is None and time.monotonic() > due:
                show = _open_bar(stack, description, total)
            if show is not None:
                show(done)

        yield advance


def _open_bar(stack: ExitStack, description: str, total: int) -> Callable[[int], None]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    visible = console.is_terminal or console.is_jupyter
    bar = stack.enter_context(Progress(console=console, transient=True, disable=not visible))
    task = bar.add_task(escape(description), total=total)
    return lambda done: bar.update(task, completed=done)
