"""Printing that cannot fail a command."""

import os
import sys


def say(text: object = "") -> None:
    """Print, with escapes for what the stream cannot encode. After its reader has gone, do nothing."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(str(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError:
        # Python flushes once more as it exits, and would report the closed pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
