"""The functions of the language. Each is one definition: an atom, or a few lines in terms of other atoms."""

from plainopt.dsl.atoms.building import *  # noqa: F403
from plainopt.dsl.atoms.elementwise import *  # noqa: F403
from plainopt.dsl.atoms.losses import *  # noqa: F403
from plainopt.dsl.atoms.matrices import *  # noqa: F403
from plainopt.dsl.atoms.penalties import *  # noqa: F403
from plainopt.dsl.atoms.piecewise import *  # noqa: F403
from plainopt.dsl.atoms.reductions import *  # noqa: F403
from plainopt.dsl.atoms.rotations import *  # noqa: F403
from plainopt.dsl.atoms.transforms import *  # noqa: F403
