"""Files that are damaged, foreign or newer, and the user's own parts."""

import errno
import json
import os
import sys

import equinox as eqx
import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd


class Leaky(jd.models.AbstractModel):
    tau: float = 10.0

    variables = ("x",)
    inputs = ("drive",)
    outputs = ("x",)

    def drift(self, state, inputs):
        return {"x": (inputs["drive"] - state["x"]) / self.tau}


def ramp(time):
    return time


def network(model, coupling=None, stimulus=None):
    coupling = coupling or jd.couplings.Linear(0.1)
    return jd.Network.from_connectome(
        jd.Connectome([[1]], [[3]]), model, coupling, stimuli=stimulus
    )


@pytest.fixture
def path(jobs, tmp_path):
    jd.save(tmp_path / "net.h5", net := jobs.small(), net.init(key=jax.random.key(0)))
    return tmp_path / "net.h5"


def edit(path, old, new):
    with h5py.File(path, "r+") as file:
        text = file["jaxdelay/description"][()].tobytes().decode()
        assert old in text
        del file["jaxdelay/description"]
        file["jaxdelay/description"] = np.frombuffer(text.replace(old, new).encode(), np.uint8)


def test_the_file_names_its_versions_and_its_parts(path):
    with h5py.File(path) as file:
        assert file["jaxdelay"].attrs["format_version"] == 2
        assert file["jaxdelay"].attrs["library_version"]
        net = json.loads(file["jaxdelay/description"][()].tobytes())["network"]
    assert set(net["fields"]) == {"populations", "projections", "monitors", "dt", "solver"}
    assert net["fields"]["populations"]["dict"][0][1]["fields"]["model"]["part"] == "models.Linear"


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for size in (0, 3, 8, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"net\.h5 is (empty|cut short).*another copy"):
            jd.load(path)


@pytest.mark.parametrize("flips", [30, pytest.param(600, marks=pytest.mark.slow)])
def test_a_flipped_bit_is_refused_or_harmless(path, assert_same, flips):
    whole, expected, errors = path.read_bytes(), jd.load(path), []
    for place in np.random.default_rng(0).integers(len(whole), size=flips):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            found = jd.load(path)
        except ValueError as error:
            errors.append(str(error))
        else:
            assert_same(found, expected)
    assert errors
    assert all("damaged" in error or "not an HDF5" in error for error in errors)


def test_foreign_and_newer_files_are_refused(path, tmp_path):
    (tmp_path / "text").write_text("1,2\n3,4\n")
    with pytest.raises(ValueError, match="not an HDF5 file"):
        jd.load(tmp_path / "text")
    h5py.File(tmp_path / "other.h5", "w").close()
    with pytest.raises(ValueError, match="not written by jaxdelay"):
        jd.load(tmp_path / "other.h5")
    with pytest.raises(FileNotFoundError, match=r"absent\.h5"):
        jd.load(tmp_path / "absent.h5")
    with h5py.File(path, "r+") as file:
        file["jaxdelay"].attrs["format_version"] = 99
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        jd.load(path)


@pytest.mark.parametrize("name", ['"colorsys.Linear"', '{"own": "colorsys.Linear"}'])
def test_what_a_file_names_is_not_imported(path, monkeypatch, name):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    edit(path, '"models.Linear"', name)
    with pytest.raises(ValueError, match=r"colorsys\.Linear"):
        jd.load(path)
    assert "colorsys" not in sys.modules


def test_a_link_out_of_the_file_is_not_followed(path, tmp_path):
    (tmp_path / "copy.h5").write_bytes(path.read_bytes())
    with h5py.File(path, "r+") as file:
        del file["jaxdelay/0"]
        file["jaxdelay/0"] = h5py.ExternalLink(str(tmp_path / "copy.h5"), "jaxdelay/0")
    with pytest.raises(ValueError, match="lacks the array '0'"):
        jd.load(path)


def test_an_absent_field_takes_its_default_and_an_unknown_one_is_refused(jobs, tmp_path):
    jd.save(path := tmp_path / "net.h5", jobs.small(solver=jd.solvers.Heun(hold_coupling=True)))
    edit(path, '"hold_coupling": true', '"spin": 1')
    with pytest.raises(ValueError, match=r"`Heun` a field 'spin'.*upgrade"):
        jd.load(path)
    edit(path, '"spin": 1', "")
    assert jd.load(path)[0].solver == jd.solvers.Heun()


def test_own_classes_and_functions_are_passed_in(tmp_path, assert_same):
    def pre(source, target):
        return source - target

    post, path = (lambda summed: 2 * summed), tmp_path / "own.h5"
    net = network(Leaky(3.0), jd.couplings.Custom(pre, post), jd.stimuli.Function(ramp))
    jd.save(path, net)
    place = "network.projections.edges.coupling._post"
    with pytest.raises(ValueError, match=rf"parts=\{{'ramp': \.\.\., 'pre': \.\.\., '{place}'"):
        jd.load(path, parts=[Leaky])
    parts = {"Leaky": Leaky, "ramp": ramp, "pre": pre, place: post}
    assert_same(jd.load(path, parts=parts)[0], net)
    assert_same(jd.load(path, parts=[net.set(tau=7.0)])[0], net)
    with pytest.raises(ValueError, match="Pass the class itself"):
        jd.load(path, parts=parts | {"Leaky": ramp})


def test_a_neural_network_inside_a_part_keeps_its_weights(tmp_path):
    def with_mlp(seed):
        mlp = eqx.nn.MLP("scalar", "scalar", 4, 1, key=jax.random.key(seed))
        return network(jd.models.Linear(), stimulus=jd.stimuli.Function(mlp))

    jd.save(tmp_path / "mlp.h5", net := with_mlp(0))
    loaded, _ = jd.load(tmp_path / "mlp.h5", parts=[with_mlp(1)])
    assert eqx.tree_equal(loaded.get("stimulus.function"), net.get("stimulus.function"))


def test_a_full_disk_leaves_the_previous_file(jobs, path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"is as it was: No space"):
        jd.save(path, jobs.small().set(gain=5.0))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_links_and_permissions_and_clears_old_drafts(jobs, path):
    (link := path.with_name("link.h5")).symlink_to(path)
    path.chmod(0o640)
    old, recent = (path.with_name(f".net.h5.{8 * digit}.partial") for digit in "01")
    old.touch(), recent.touch(), os.utime(old, (0, 0))
    jd.save(link, jobs.small().set(gain=5.0))
    assert jd.load(path)[0].get("gain") == 5.0
    assert path.stat().st_mode & 0o777 == 0o640
    assert (link.is_symlink(), old.exists(), recent.exists()) == (True, False, True)


def test_bad_arguments_write_nothing(jobs, tmp_path):
    net, path = jobs.small(), tmp_path / "net.h5"
    with pytest.raises(TypeError, match="`path` is a Network"):
        jd.save(net, path)
    with pytest.raises(TypeError, match="`net` is a State"):
        jd.save(path, net.init())
    with pytest.raises(FileNotFoundError, match="no folder"):
        jd.save(tmp_path / "absent" / "net.h5", net)
    with pytest.raises(IsADirectoryError, match="is a folder"):
        jd.save(tmp_path, net)
    with pytest.raises(ValueError, match="the network that made it"):
        jd.save(path, network(Leaky()), net.init())
    with pytest.raises(TypeError, match="gain is traced"):
        jax.jit(lambda gain: jd.save(path, net.set(gain=gain)))(1.0)
    with pytest.raises(ValueError, match="could not be loaded again"):
        jd.save(path, jax.vmap(lambda gain: net.set(gain=gain))(jnp.ones(3)))
    assert not list(tmp_path.iterdir())
