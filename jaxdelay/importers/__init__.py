"""Networks from other simulators."""

from jaxdelay.importers._neurolib import aln_network
from jaxdelay.importers._tvb import from_tvb, tvb_draws

__all__ = ["aln_network", "from_tvb", "tvb_draws"]
