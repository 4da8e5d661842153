"""What a node does: neural masses and oscillators."""

from jaxdelay.models._base import AbstractModel, Values as Values
from jaxdelay.models._epileptor import Epileptor
from jaxdelay.models._epileptor2 import Epileptor2
from jaxdelay.models._fitzhugh_nagumo import FitzHughNagumo
from jaxdelay.models._generic_2d_oscillator import Generic2dOscillator
from jaxdelay.models._jansen_rit import JansenRit
from jaxdelay.models._kuramoto import Kuramoto
from jaxdelay.models._linear import Linear
from jaxdelay.models._montbrio_pazo_roxin import MontbrioPazoRoxin
from jaxdelay.models._reduced_wong_wang import ReducedWongWang
from jaxdelay.models._reduced_wong_wang_exc_inh import ReducedWongWangExcInh
from jaxdelay.models._sup_hopf import SupHopf
from jaxdelay.models._wilson_cowan import WilsonCowan

__all__ = [
    "AbstractModel",
    "Epileptor",
    "Epileptor2",
    "FitzHughNagumo",
    "Generic2dOscillator",
    "JansenRit",
    "Kuramoto",
    "Linear",
    "MontbrioPazoRoxin",
    "ReducedWongWang",
    "ReducedWongWangExcInh",
    "SupHopf",
    "WilsonCowan",
]
