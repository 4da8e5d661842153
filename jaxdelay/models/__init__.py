"""What a node does: neural masses and oscillators."""

from jaxdelay.models._aln import ALN
from jaxdelay.models._aln_tables import ALNTables as ALNTables
from jaxdelay.models._base import AbstractModel, Values as Values
from jaxdelay.models._coombes_byrne import CoombesByrne, CoombesByrne2D
from jaxdelay.models._deco_balanced_exc_inh import DecoBalancedExcInh
from jaxdelay.models._dumont_gutkin import DumontGutkin
from jaxdelay.models._epileptor import Epileptor
from jaxdelay.models._epileptor2 import Epileptor2
from jaxdelay.models._epileptor_2d import Epileptor2D
from jaxdelay.models._epileptor_codim3 import EpileptorCodim3, EpileptorCodim3SlowMod
from jaxdelay.models._epileptor_resting_state import EpileptorRestingState
from jaxdelay.models._fitzhugh_nagumo import FitzHughNagumo
from jaxdelay.models._gast_schmidt_knosche import GastSchmidtKnosche_SD, GastSchmidtKnosche_SF
from jaxdelay.models._generic_2d_oscillator import Generic2dOscillator
from jaxdelay.models._hopfield import Hopfield
from jaxdelay.models._jansen_rit import JansenRit
from jaxdelay.models._k_ion_ex import KIonEx
from jaxdelay.models._kuramoto import Kuramoto
from jaxdelay.models._larter_breakspear import LarterBreakspear
from jaxdelay.models._linear import Linear
from jaxdelay.models._montbrio_pazo_roxin import MontbrioPazoRoxin
from jaxdelay.models._reduced_set_fitzhugh_nagumo import ReducedSetFitzHughNagumo
from jaxdelay.models._reduced_set_hindmarsh_rose import ReducedSetHindmarshRose
from jaxdelay.models._reduced_wong_wang import ReducedWongWang
from jaxdelay.models._reduced_wong_wang_exc_inh import (
    AbstractExcInh as AbstractExcInh,
    ReducedWongWangExcInh,
)
from jaxdelay.models._relay import Relay
from jaxdelay.models._sup_hopf import SupHopf
from jaxdelay.models._wilson_cowan import WilsonCowan
from jaxdelay.models._zerlaut import ZerlautAdaptationFirstOrder
from jaxdelay.models._zerlaut_second_order import ZerlautAdaptationSecondOrder
from jaxdelay.models._zetterberg_jansen import ZetterbergJansen

__all__ = [
    "ALN",
    "AbstractModel",
    "CoombesByrne",
    "CoombesByrne2D",
    "DecoBalancedExcInh",
    "DumontGutkin",
    "Epileptor",
    "Epileptor2",
    "Epileptor2D",
    "EpileptorCodim3",
    "EpileptorCodim3SlowMod",
    "EpileptorRestingState",
    "FitzHughNagumo",
    "GastSchmidtKnosche_SD",
    "GastSchmidtKnosche_SF",
    "Generic2dOscillator",
    "Hopfield",
    "JansenRit",
    "KIonEx",
    "Kuramoto",
    "LarterBreakspear",
    "Linear",
    "MontbrioPazoRoxin",
    "ReducedSetFitzHughNagumo",
    "ReducedSetHindmarshRose",
    "ReducedWongWang",
    "ReducedWongWangExcInh",
    "Relay",
    "SupHopf",
    "WilsonCowan",
    "ZerlautAdaptationFirstOrder",
    "ZerlautAdaptationSecondOrder",
    "ZetterbergJansen",
]
