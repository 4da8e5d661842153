import numpy as np
import pytest
import scipy

import jaxdelay as jd
from jaxdelay.linear import fixed_point, linearise

pytestmark = pytest.mark.slow

BLOCKS = 25


def assert_within_sampling_error(blocks, expected):
    """`blocks` holds independent estimates. Entry by entry and in sum, only chance parts them."""

    def scores(blocks, expected):
        return (blocks.mean(axis=0) - expected) / scipy.stats.sem(blocks, axis=0)

    assert np.sqrt(np.mean(scores(blocks, expected) ** 2)) < 1.25
    assert abs(scores(blocks.sum(axis=-1), expected.sum(axis=-1))).max() < 4


@pytest.mark.parametrize(
    ("model", "coupling", "name", "dt", "period", "hertz"),
    [
        (jd.models.ReducedWongWang(), jd.couplings.Difference(7.0), "S", 2.0, 8.0, [1, 2, 4]),
        (
            jd.models.SupHopf(a=-0.01, omega=np.linspace(0.05, 0.075, 94)),
            jd.couplings.Difference(0.1),
            "x",
            0.5,
            4.0,
            [5, 9, 12],
        ),
    ],
    ids=["Wong-Wang", "Hopf"],
)
def test_a_subject_has_the_spectra_and_fc_of_a_long_run(
    model, coupling, name, dt, period, hertz, key
):
    net = jd.Network.from_connectome(
        jd.datasets.load_subject(0).connectome.normalise("max_row").threshold(density=0.3),
        model,
        coupling,
        speed=4.0,
        noise=1e-4,
        dt=dt,
        monitors={"record": jd.monitors.Sample(name, period)},
    )
    lin, rest = linearise(net), fixed_point(net)
    run = jd.simulate(net, BLOCKS * 5000 * period, transient=4000.0, state=rest, key=key)
    blocks = np.asarray(run["record"].values - rest[name][None], float).reshape(BLOCKS, -1, 94)
    covariances, covariance = blocks.mT @ blocks / blocks.shape[1], np.asarray(lin.covariance(name))

    assert_within_sampling_error(np.einsum("bii->bi", covariances), covariance.diagonal())
    pairs, fc = np.triu_indices(94, 1), np.asarray(lin.functional_connectivity(name))
    spreads = np.sqrt(covariances.mean(axis=0).diagonal())
    assert fc[pairs].max() > 0.2
    assert_within_sampling_error((covariances / np.outer(spreads, spreads))[:, *pairs], fc[pairs])

    segment = round(4000 / period)
    transform = scipy.signal.ShortTimeFFT.from_window(
        "hann", 1000 / period, segment, segment // 2, fft_mode="onesided2X", scale_to="psd"
    )
    parts = transform.stft(blocks, p0=1, p1=5000 // (segment // 2) - 1, axis=1)[
        :, 4 * np.array(hertz)
    ]
    measured = (parts @ parts.conj().mT / parts.shape[-1])[..., *np.triu_indices(94)]
    expected = np.asarray(lin.spectrum(name, hertz))[..., *np.triu_indices(94)]
    assert_within_sampling_error(measured.real, expected.real)
    assert_within_sampling_error(*((x.imag + x.real) for x in (measured, expected)))


def measured_gain(net, name, hertz, amplitude, duration):
    """The amplitude and phase that a run settles to, over those of its sinusoidal stimulus."""
    record = jd.simulate(net, duration, transient=duration, state=fixed_point(net))[name]
    turning = np.exp(-2j * np.pi * hertz * record.times / 1000)
    return 2j * (np.asarray(record.values) * turning[:, None]).mean(axis=0) / amplitude


def test_bold_responds_as_in_a_run(connectome, x64):
    stimulus = jd.stimuli.Sinusoid(1e-5, 0.1, weights=np.eye(5)[1])
    net = jd.Network.from_connectome(
        connectome,
        jd.models.ReducedWongWang(I_o=0.4),
        jd.couplings.Linear(0.1),
        dt=1.0,
        stimuli=stimulus,
        monitors={
            "bold": jd.monitors.Bold("S", 500.0, nodes=[1, 3], tau_o=np.linspace(0.8, 1.2, 5))
        },
    )
    expected = linearise(net).response("bold", [0.1], onto="drive")[0, :, 1]
    np.testing.assert_allclose(measured_gain(net, "bold", 0.1, 1e-5, 80_000.0), expected, rtol=1e-3)


def test_several_populations_respond_as_in_a_run(connectome, x64):
    stimulus = jd.stimuli.Sinusoid(1e-5, 20.0, weights=np.eye(5)[0])
    populations = {
        "cortex": jd.Population(jd.models.JansenRit(mu=0.8), 5, stimuli=stimulus),
        "relay": jd.Population(jd.models.SupHopf(a=[-0.1, -0.2], omega=0.1), 2),
    }
    pairwise = jd.couplings.Custom(lambda far, own: np.e ** (far / 4 - own), gain=[0.02, 0.03])
    projections = {
        "within": jd.Projection(
            "cortex",
            "cortex",
            jd.Edges.from_connectome(connectome, 0.5),
            jd.couplings.SigmoidalJansenRit(2.0),
        ),
        "down": jd.Projection(
            "cortex", "relay", jd.Edges([0, 0, 2], [0, 0, 1], 1.0, [0, 7, 3]), pairwise
        ),
        "up": jd.Projection(
            "relay.y", "cortex.y1", jd.Edges([0, 1], [3, 0], 1.0, 11.0), jd.couplings.Linear(0.05)
        ),
    }
    monitors = {
        "rates": jd.monitors.Sample("rate", 1.0),
        "input": jd.monitors.Sample("drive_x", 1.0),
    }
    net = jd.Network(populations, projections, monitors, dt=0.02)
    for name in monitors:
        expected = linearise(net).response(name, [20.0], onto="drive")[0, :, 0]
        np.testing.assert_allclose(
            measured_gain(net, name, 20.0, 1e-5, 2000.0), expected, rtol=1e-3
        )
