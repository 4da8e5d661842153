"""What an edge does with a continuous signal."""

from jaxdelay.couplings._base import (
    AbstractCoupling,
    AbstractPairwiseCoupling,
    AbstractPlasticCoupling,
    Coupling as Coupling,
)
from jaxdelay.couplings._custom import Custom
from jaxdelay.couplings._linear import Difference, Linear
from jaxdelay.couplings._saturating import HyperbolicTangent, Sigmoidal, SigmoidalJansenRit
from jaxdelay.couplings._sine import Sine
from jaxdelay.couplings._tvb_local import TvbLocal as TvbLocal, acting_on as acting_on
from jaxdelay.couplings._wire import Wire as Wire

__all__ = [
    "AbstractCoupling",
    "AbstractPairwiseCoupling",
    "AbstractPlasticCoupling",
    "Custom",
    "Difference",
    "HyperbolicTangent",
    "Linear",
    "Sigmoidal",
    "SigmoidalJansenRit",
    "Sine",
]
