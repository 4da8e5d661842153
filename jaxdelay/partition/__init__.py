"""A plan in parts: on two engines, or on several devices, with the exchange between them."""

from jaxdelay.partition._exchange import Channel, Exchange
from jaxdelay.partition._host import Host, Windows
from jaxdelay.partition._links import between, least_lag, modules_of
from jaxdelay.partition._part import Part, Shares, share_out
from jaxdelay.partition._placement import Placement, shortest_lag
from jaxdelay.partition._splitting import prepare_on_one_device

__all__ = [
    "Channel",
    "Exchange",
    "Host",
    "Part",
    "Placement",
    "Shares",
    "Windows",
    "between",
    "least_lag",
    "modules_of",
    "prepare_on_one_device",
    "share_out",
    "shortest_lag",
]
