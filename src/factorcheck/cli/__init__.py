"""The command line. Its modules import the library late, so that `--help` starts quickly."""

from factorcheck.cli.app import main

__all__ = ["main"]
