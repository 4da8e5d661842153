"""Saves and loads a network with its state."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import equinox as eqx

from jaxdelay._base import as_path
from jaxdelay.network import Network, State
from jaxdelay.store import _document as document
from jaxdelay.store._decode import Decoder, own_names
from jaxdelay.store._encode import Encoder
from jaxdelay.store._states import state_as_data, state_from_data
from jaxdelay.store._version_1 import saved_network, saved_state


def save(path: str | os.PathLike[str], net: Network, state: State | None = None) -> None:
    """Writes a network, and a state of it, to an HDF5 file that `load` reads on any device.

    A file of that name is replaced in one step, so a kill or a full disk leaves it whole. Of your
    own classes the fields are stored, and of your functions only the names.

    Args:
        path: The name of the file, such as `"run.h5"`.
        net: The network, which may be a system of modules.
        state: The state to go on from, such as `run.state`.
    """
    target = as_path("path", path)
    if not isinstance(net, Network):
        raise TypeError(f"`net` is a {type(net).__name__}. Call `save(path, network, state)`.")
    if not isinstance(state, State | None):
        raise TypeError(f"`state` is a {type(state).__name__}. Pass `run.state`, or leave it out.")
    encoder = Encoder()
    description = {"network": encoder.encode(net, "network")}
    try:
        Decoder(encoder.arrays, encoder.own).decode(description["network"])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"This network could not be loaded again, so it is not saved. {error}"
        ) from error
    data = None if state is None else state_as_data(net, state)
    description["state"] = encoder.encode(data, "state")
    document.write(target, document.Document("network", description, encoder.arrays))


def load(
    path: str | os.PathLike[str], *, parts: Iterable[object] | Mapping[str, object] = ()
) -> tuple[Network, State | None]:
    """Reads what `save` wrote. It never imports or runs anything that the file names.

    Args:
        path: The name of the file.
        parts: Your own classes and functions that the network uses: a list of them, or
            `{name: part}` with the names that the error for missing ones gives. In a list, a
            network or a module stands for all those that it holds.

    Returns:
        The network and the state, which is `None` if none was saved.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`path` is a {type(path).__name__}. Pass the name of a file.")
    _, description, arrays, version = document.read(Path(path).expanduser(), "network")
    own = _by_name(parts)
    if missing := [name for name in dict.fromkeys(own_names(description)) if name not in own]:
        example = ", ".join(f"{name!r}: ..." for name in missing)
        raise ValueError(
            f"{path} uses classes or functions that are not part of jaxdelay, and a file cannot "
            f"import them. Pass them in: `load(path, parts={{{example}}})`."
        )
    decoder = Decoder(arrays, own)
    try:
        net, state = description["network"], description["state"]
        net = saved_network(decoder, net) if version == 1 else decoder.decode(net)
        if not isinstance(net, Network):
            raise ValueError("It does not describe a network. Use another copy of it.")
        if state is None:
            return net, None
        data = saved_state(net, decoder, state) if version == 1 else decoder.decode(state)
        return net, state_from_data(net, data)
    except ValueError as error:
        raise ValueError(f"{path} cannot be loaded. {error}") from error
    except (TypeError, LookupError, AttributeError) as error:
        raise ValueError(
            f"{path} cannot be loaded: what it describes does not fit together ({error!r}). "
            "Check `parts`, or use another copy of the file."
        ) from error


def _by_name(parts: object) -> dict[str, object]:
    if isinstance(parts, Mapping):
        return dict(parts)
    if not isinstance(parts, Iterable) or isinstance(parts, str):
        raise TypeError(f"`parts` is {parts!r:.60}. Pass a list, such as `[MyModel]`, or a dict.")
    encoder = Encoder()
    for part in parts:
        if not callable(part) and not isinstance(part, eqx.Module):
            raise TypeError(f"`parts` holds {part!r:.60}. Pass the class or function itself.")
        encoder.encode(part, "network")
    return encoder.own
