from . import plot as plot
from .checking.new_samples import check_new as check_new
from .checking.result import Check as Check
from .checking.run import check as check
from .checking.write_back import write_back as write_back
from .containers.data import Data as Data
from .containers.model import Model as Model
from .core.errors import InputError as InputError
from .core.options import options as options
from .findings.finding import Finding as Finding
from .fit.factors import fit_factors as fit_factors
from .fit.nmf import fit_nmf as fit_nmf
from .fit.projection import impute as impute
from .fit.projection import project as project
from .fit.projection import project_model as project_model
from .io.data import read_data as read_data
from .io.models import read_model as read_model
from .judge.comparison import compare as compare
from .judge.rank import choose_rank as choose_rank
from .judge.stability import stability as stability
from .residuals.build import inspect_residuals as inspect_residuals
from .residuals.result import Residuals as Residuals
from .simulation.study import simulate as simulate
from .variance.build import decompose as decompose
from .variance.result import Variance as Variance

__version__: str
