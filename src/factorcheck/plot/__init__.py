"""Every chart of the report, as a function that returns an Altair chart.

Each takes a `Check`, or the `Variance` or `Residuals` that it draws. A chart of one view has a panel for
every view if none is named. Save one with `chart.save("figure.pdf")`, or as `.svg`, `.png` or `.html`.
"""

import lazy_loader

from factorcheck.plot.charts import CHARTS

# Altair loads with the first chart that is asked for. The page does without it.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"export": [*CHARTS, "panels"]})
