from . import plot as plot
from .checks.finding import Finding as Finding
from .core.errors import InputError as InputError
from .core.options import options as options
from .fit.api import fit_factors as fit_factors
from .fit.api import fit_nmf as fit_nmf
from .fit.projection import impute as impute
from .fit.projection import project as project
from .fit.projection import project_model as project_model
from .io.data import read_data as read_data
from .model.data import Data as Data
from .model.model import Model as Model
from .output.result import Check as Check
from .output.run import check as check
from .output.run import check_new as check_new
from .output.write_back import write_back as write_back
from .results.residuals.build import inspect_residuals as inspect_residuals
from .results.residuals.result import Residuals as Residuals
from .results.variance.build import decompose as decompose
from .results.variance.result import Variance as Variance
from .selection.comparison import compare as compare
from .selection.rank import choose_rank as choose_rank
from .selection.stability import stability as stability
from .simulation.study import simulate as simulate
from .study.reading import read_model as read_model
from .study.replicate import replicate as replicate

__version__: str
