"""The commands, and how their failures become exit statuses."""

import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Parameter

import factorcheck
from factorcheck.core.errors import InputError
from factorcheck.core.signals import on_stop

#: A shell adds the number of the signal to the second.
BAD_INPUT, SIGNALLED = 2, 128
_COMMANDS = {
    "demo": "Simulate a study with a few faults, fit it and check it.",
    "check": "Say what a model explains and where it fails.",
    "fit": "Fit a factor model or a joint NMF, and check it.",
    "project": "Give new samples their scores under a model.",
    "compare": "Set several models of the same data side by side.",
}

app = App(
    name="factorcheck",
    help="What a multi-omics factor model explains, where it fails and how far to trust it.",
    help_format="plaintext",
    version=factorcheck.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for place, (command, purpose) in enumerate(_COMMANDS.items()):
    app.command(f"factorcheck.cli.{command}:{command}", name=command, help=purpose, sort_key=place)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 when done, 2 for bad input, and 1 for warnings under `--strict`."""
    stops: list[int] = []

    def interrupt(number: int) -> None:
        stops.append(number)
        raise KeyboardInterrupt

    try:
        with on_stop(interrupt):
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (CycloptsError, InputError, OSError) as error:
        print(f"factorcheck: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError as error:
        print(f"factorcheck: error: There is not enough memory for this input ({error}).", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        # A second Ctrl-C must end the process outright. As an exception it would cut short the wait for
        # worker threads, and one that was left holding HDF5's lock would hang the exit.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        with suppress(OSError):  # The terminal may be what went away.
            print("factorcheck: interrupted", file=sys.stderr)
        return SIGNALLED + (stops[0] if stops else signal.SIGINT)
