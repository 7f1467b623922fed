"""Write an optimisation problem as it stands on the slide; get it solved, checked and explained."""

from plainopt.backends.numerics.job import Status as Status
from plainopt.building import Model as Model
from plainopt.dsl.atoms import *  # noqa: F403
from plainopt.dsl.surface.expr import Expr as Expr
from plainopt.dsl.surface.expr import Relation as Relation
from plainopt.dsl.surface.labels import Labels as Labels
from plainopt.grammar.errors import ModelError as ModelError
from plainopt.models import TextModel as TextModel
from plainopt.models import load as load
from plainopt.models import parse as parse
from plainopt.models import solve as solve
from plainopt.result import Result as Result
from plainopt.sweeps.table import Sweep as Sweep

__version__ = "0.1.0"


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext plainopt` calls. It adds the cell magic `%%opt`."""
    from plainopt.magic import register

    register(shell)
