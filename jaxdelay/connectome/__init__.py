"""Regions, and the weight and length of each connection between them."""

from jaxdelay.connectome._connectome import Connectome, as_names
from jaxdelay.connectome._edge_list import EdgeList
from jaxdelay.connectome._matrices import Matrix, is_sparse

__all__ = ["Connectome", "EdgeList", "Matrix", "as_names", "is_sparse"]
