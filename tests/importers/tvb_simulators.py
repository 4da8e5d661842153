"""Small simulators of The Virtual Brain, and stand-ins for them that need no TVB.

Run as a script, with tvb-library 2.10.0 installed, this writes `tvb-2.10.json.xz` again.
"""

import contextlib
import functools
import json
import lzma
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import scipy

import jaxdelay as jd

STORED = Path(__file__).with_name("tvb-2.10.json.xz")
NODES, STEPS = 4, 160
MODELS = sorted(
    set(jd.models.__all__) - {"ALN", "AbstractModel", "Epileptor2", "FitzHughNagumo", "Relay"}
)
EQUATIONS = {
    "Alpha": {"onset": 1.0, "alpha": 0.3, "beta": 2.0},
    "Cosine": {"amp": 0.5, "frequency": 0.2},
    "DoubleGaussian": {"midpoint_1": 3.0, "sigma_1": 2.0, "midpoint_2": 8.0, "sigma_2": 1.0},
    "Gaussian": {"midpoint": 5.0, "sigma": 2.0, "offset": 0.1},
    "GeneralizedSigmoid": {"low": -0.2, "midpoint": 6.0},
    "Linear": {"a": 0.02, "b": -0.1},
    "PulseTrain": {"onset": 0.3, "T": 1.1, "tau": 0.4},
    "Sigmoid": {"offset": 0.1},
}
# A model for each way in which TVB adds the local coupling, and one that ignores it.
WITH_LOCAL_TERMS = (
    *("DecoBalancedExcInh", "Epileptor2D", "EpileptorRestingState", "JansenRit"),
    *("LarterBreakspear", "Linear", "MontbrioPazoRoxin", "ReducedSetFitzHughNagumo"),
    *("ReducedSetHindmarshRose", "ReducedWongWang", "SupHopf", "WilsonCowan"),
    *("ZerlautAdaptationFirstOrder", "ZerlautAdaptationSecondOrder", "ZetterbergJansen"),
)
# What differs from a `Generic2dOscillator` with linear coupling, Heun's method and a sine wave.
CASES = {
    **{name: {"model": name, "noise": "Additive" * (n % 2)} for n, name in enumerate(MODELS)},
    **{f"stimulus {name}": {"equation": name} for name in EQUATIONS},
    "default Epileptors": {"model": "Epileptor", "varies": False, "coupling": "Difference"},
    "modified Epileptor2D": {"model": "Epileptor2D", "flags": {"modification": True}},
    "second branch": {"model": "EpileptorCodim3", "flags": {"N": 2, "modification": False}},
    "third branch": {"model": "EpileptorCodim3SlowMod", "flags": {"N": 3}},
    "dynamic Hopfield": {"model": "Hopfield", "flags": {"dynamic": 1}},
    "rates": {"model": "JansenRit", "coupling": "SigmoidalJansenRit"},
    "sine of two": {"model": "SupHopf", "coupling": "Kuramoto", "scheme": "RungeKutta4thOrder"},
    "tanh of modes": {"model": "ReducedSetFitzHughNagumo", "coupling": "HyperbolicTangent"},
    "sigmoid": {"model": "WilsonCowan", "coupling": "Sigmoidal", "scheme": "Euler"},
    "multiplicative": {"noise": "Multiplicative", "coupling": "Scaling", "scheme": "Euler"},
    "coloured": {"noise": "Multiplicative", "colour": 2.0},
    "monitors": {"monitors": True, "noise": "Additive", "equation": "PulseTrain"},
    "monitors of modes": {"monitors": True, "model": "ReducedSetFitzHughNagumo"},
    "fresh": {"before": 0, "monitors": True},
    "no delays": {"speed": np.inf},
    **{f"surface of {name}": {"model": name, "surface": True} for name in WITH_LOCAL_TERMS},
    "surface of Kuramoto": {"model": "Kuramoto", "surface": True, "scheme": "Euler"},
    "surface of rates": {"model": "JansenRit", "coupling": "SigmoidalJansenRit", "surface": True},
    "surface at random": {
        "surface": True,
        "before": 0,
        "random": True,
        "coupling": "Difference",
        "noise": "Additive",
    },
    "surface seen": {"surface": True, "monitors": True, "scheme": "RungeKutta4thOrder"},
}


@contextlib.contextmanager
def widened():
    """Makes TVB keep its history and weights in float64."""
    from tvb.simulator import history

    with contextlib.ExitStack() as stack:
        for kind in history.SparseHistory.__mro__:
            for array in vars(kind).values():
                if getattr(array, "dtype", None) == "f":
                    stack.enter_context(mock.patch.object(array, "dtype", "d"))
        yield


def build(case):
    """The simulator of a case, some steps into a run."""
    from tvb.datatypes import connectivity, equations, patterns
    from tvb.simulator import coupling, integrators, models, monitors, noise, simulator

    options, rng = CASES[case], np.random.default_rng(zlib.crc32(case.encode()))
    name = options.get("model", "Generic2dOscillator")
    model, ours = getattr(models, name)(), getattr(jd.models, name)()
    dt = ours.default_dt
    for parameter in type(model).declarative_attrs if options.get("varies", True) else ():
        value = getattr(model, parameter)
        if isinstance(value, np.ndarray) and value.size == 1 and value.dtype == float:
            shape = 1 if name.startswith(("ReducedSet", "Zetterberg")) else NODES
            factor = rng.uniform(0.95, 1.05, shape).round(3)
            setattr(model, parameter, factor * (value[0] or (1e-3 if "Zerlaut" in name else 0.2)))
    if "surface" in options and hasattr(model, "S_i"):
        model.S_i = np.array([1.0])
    for flag, value in options.get("flags", {}).items():
        setattr(model, flag, np.array([value]))

    weights = rng.uniform(0.2, 1, (NODES, NODES)) * (rng.random((NODES, NODES)) < 0.8)
    lengths = rng.uniform(0, 24 * dt, (NODES, NODES))
    lengths[0, 1] = 0
    regions = connectivity.Connectivity(
        weights=weights,
        tract_lengths=lengths,
        speed=np.array([options.get("speed", 2.0)]),
        region_labels=np.array(list("abcd")),
        centres=rng.normal(size=(NODES, 3)),
        orientations=rng.normal(size=(NODES, 3)),
        cortical=np.ones(NODES, bool),
    )
    regions.configure()
    regions.set_idelays(dt)
    link = getattr(coupling, options.get("coupling", "Linear"))(a=np.array([0.1]))
    if type(link) is coupling.Linear:
        link.a, link.b = rng.uniform(0.05, 0.1, (NODES, 1)), np.array([0.001])

    scheme = options.get("scheme", "Heun")
    if options.get("noise"):
        nsig = rng.uniform(0, 1e-9 if "Zerlaut" in name else 1e-5, (model.nvar, NODES))
        source = getattr(noise, options["noise"])(nsig=nsig, ntau=options.get("colour", 0.0))
        if "colour" in options:
            source.b = equations.Linear(parameters={"a": -2.0, "b": 0.5})
        integrator = getattr(integrators, f"{scheme}Stochastic")(dt=dt, noise=source)
    else:
        integrator = getattr(integrators, f"{scheme}Deterministic")(dt=dt)

    temporal = getattr(equations, options.get("equation", "Sinusoid"))()
    temporal.parameters.update(EQUATIONS.get(options.get("equation"), {"frequency": 0.03 / dt}))
    pattern = rng.uniform(0, 1e-4 if "Zerlaut" in name else 0.05, NODES)
    ranges = np.array([np.broadcast_to(ours.initial.get(v, 0.0), 2) for v in ours.variables])
    low, high = ranges.T.reshape(2, 1, model.nvar, 1, model.number_of_modes)
    cortex = _cortex(regions, rng, "monitors" in options) if "surface" in options else None
    size = len(cortex.region_mapping) if cortex else NODES
    start = rng.uniform(low, high, (regions.horizon, model.nvar, size, model.number_of_modes))
    watching = [monitors.TemporalAverage(period=60 * dt, variables_of_interest=np.array([0]))]
    sim = simulator.Simulator(
        connectivity=regions,
        model=model,
        coupling=link,
        integrator=integrator,
        stimulus=patterns.StimuliRegion(temporal=temporal, connectivity=regions, weight=pattern),
        monitors=_every_monitor(model, dt, rng, cortex) if "monitors" in options else watching,
        initial_conditions=None if "random" in options else start,
        surface=cortex,
    ).configure()
    if before := options.get("before", 213 if "monitors" in options else 33):
        sim.run(simulation_length=(before - 0.5) * dt)
    return sim


def _cortex(regions, rng, is_whole):
    """Twelve vertices. Unless the cortex `is_whole`, one of the four regions has none."""
    from tvb.datatypes import cortex, local_connectivity, region_mapping, surfaces

    ball = jd.Surface.sphere(0)
    mesh = surfaces.CorticalSurface(
        vertices=ball.vertices.copy(), triangles=ball.triangles.copy(), vertex_normals=ball.normals
    )
    mesh.configure()
    owners = np.array([0, 0, 0, 0, 0, 3, 3, 3, 1, 1, *[2 if is_whole else 1] * 2])
    near = (rng.uniform(0, 0.2, (12, 12)) * (rng.random((12, 12)) < 0.3)).round(2)
    return cortex.Cortex(
        region_mapping_data=region_mapping.RegionMapping(
            array_data=owners, connectivity=regions, surface=mesh
        ),
        local_connectivity=local_connectivity.LocalConnectivity(
            surface=mesh, matrix=scipy.sparse.csc_matrix(near)
        ),
        coupling_strength=rng.uniform(0.1, 0.2, rng.choice([1, 12])).round(2),
    )


def _every_monitor(model, dt, rng, cortex):
    from tvb.datatypes import projections, region_mapping, sensors
    from tvb.simulator import monitors

    def seen_by(kind, sensor_kind, gain_kind, **options):
        places = rng.normal(size=(3, 3))
        found = sensor_kind(labels=np.array(["Fz", "Cz", "Pz"]), locations=places)
        mapping = region_mapping.RegionMapping(
            array_data=cortex.region_mapping if cortex else np.arange(8) % NODES
        )
        gain = gain_kind(projection_data=rng.normal(size=(3, 12 if cortex else 8)))
        return kind(
            sensors=found, projection=gain, region_mapping=mapping, period=30.5 * dt, **options
        )

    eeg = monitors.EEG, sensors.SensorsEEG, projections.ProjectionSurfaceEEG
    scalp = [seen_by(*eeg, reference="average"), seen_by(*eeg, reference="Cz")]
    scalp.append(seen_by(monitors.iEEG, sensors.SensorsInternal, projections.ProjectionSurfaceSEEG))
    for monitor in scalp:
        monitor.obsnoise = None
    if model.number_of_modes == 1:
        model.variables_of_interest = ("V", "V - W")
    first = {"variables_of_interest": np.array([0])}
    if cortex:
        return [monitors.SpatialAverage(period=40 * dt), scalp[0]]
    return [
        monitors.RawVoi(**first),
        monitors.SubSample(period=19.8 * dt),
        monitors.TemporalAverage(period=50 * dt),
        monitors.GlobalAverage(period=40 * dt),
        monitors.SpatialAverage(period=40 * dt, spatial_mask=np.array([0, 1, 1, 0]), **first),
        monitors.AfferentCouplingTemporalAverage(period=40 * dt, **first),
        monitors.Bold(period=4.0, hrf_length=16.0, **first),
        *scalp,
    ]


def outcome(sim):
    """What TVB gives in its next steps, and its model's derivative at some random places."""
    found = _derivatives(sim) if sim.surface is None else {}
    records = sim.run(simulation_length=(STEPS - 0.5) * sim.integrator.dt)
    found |= {f"monitor {n}": values for n, (_, values) in enumerate(records)}
    return found | {"end": sim.current_state.copy()}


def _derivatives(sim):
    rng, model = np.random.default_rng(0), sim.model
    low, high = np.array([model.state_variable_range[v] for v in model.state_variables], float).T
    states = rng.uniform(low, high, (6, *sim.current_state.shape[::-1])).transpose(0, 3, 2, 1)
    inputs = rng.uniform(-0.01, 0.1, (6, len(model.cvar), *states.shape[2:]))
    states, inputs = states.round(4), inputs.round(4)
    slopes = [model.dfun(x.copy(), c.copy()).copy() for x, c in zip(states, inputs, strict=True)]
    return {"states": states, "inputs": inputs, "slopes": np.array(slopes)}


# What a simulator and its parts hold beside their declared attributes.
_RUNNING = {
    *("current_state", "current_step", "number_of_nodes", "history", "buffer", "weights", "delays"),
    *("cvar", "stvar", "state_variables", "number_of_modes", "spatial_pattern", "voi", "istep"),
    *("spatial_mean", "gain", "_stock", "_state", "_interim_stock", "_interim_istep", "_eta"),
    *("_period_in_steps", "region_mapping", "number_of_vertices"),
}
_UNUSED = {"equation", "projection", "region_mapping_data", "initial_conditions", "centres", "gid"}


def describe(value):
    """The numbers and names in one of TVB's objects, as JSON."""
    if isinstance(value, np.random.RandomState):
        return {"stream": [describe(part) for part in value.get_state()]}
    if scipy.sparse.issparse(value):
        return {"sparse": value.toarray().tolist()}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: describe(item) for key, item in value.items()}}
    if not hasattr(type(value), "declarative_attrs") and "History" not in type(value).__name__:
        value = value.item() if isinstance(value, np.generic) else value
        return value if isinstance(value, str | int | float) else None
    names = {*getattr(type(value), "declarative_attrs", ()), *_RUNNING} - _UNUSED
    fields = {}
    for name in sorted(names):
        with contextlib.suppress(AttributeError):
            if (
                not name.endswith(("_dfuns", "_range"))
                and type(value).__name__ != "CorticalSurface"
            ):
                fields[name] = describe(getattr(value, name))
    return {"class": type(value).__name__, "fields": fields}


def stand_in(node):
    """An object with the attributes that `describe` found."""
    match node:
        case {"stream": parts}:
            stream = np.random.RandomState()
            stream.set_state(tuple(map(stand_in, parts)))
            return stream
        case {"sparse": values}:
            return scipy.sparse.csc_matrix(values)
        case {"array": values}:
            return np.array(values)
        case {"dict": items}:
            return {key: stand_in(item) for key, item in items.items()}
        case {"class": name, "fields": fields}:
            part = type(
                name, (), {"__module__": "tvb", "update_derived_parameters": lambda _: None}
            )()
            vars(part).update(stand_in({"dict": fields}))
            return part
        case list():
            return [stand_in(item) for item in node]
    return node


def stored(case):
    """A stand-in for the simulator of a case, and TVB's `outcome`."""
    return stand_in(_cases()[case])


@functools.cache
def _cases():
    return json.loads(lzma.decompress(STORED.read_bytes()))


if __name__ == "__main__":
    with widened():
        sims = {case: build(case) for case in CASES}
        cases = {case: [describe(sim), describe(outcome(sim))] for case, sim in sims.items()}
    STORED.write_bytes(lzma.compress(json.dumps(cases).encode()))
