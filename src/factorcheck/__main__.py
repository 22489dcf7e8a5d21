"""`python -m factorcheck`."""

from factorcheck.cli import main

raise SystemExit(main())
