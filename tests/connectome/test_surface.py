import dataclasses
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial

from jaxdelay import Sensors, Surface

SPHERE = Surface.sphere(3, radius=50.0, regions=6)
SQUARE = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [2, 2, 0]], [[0, 1, 2], [1, 3, 2]]


def sheet(side, seed=0):
    """Irregular points in a plane."""
    grid = np.mgrid[:side, :side].reshape(2, -1).T.astype(float)
    inner = ((grid > 0) & (grid < side - 1)).all(axis=1, keepdims=True)
    return grid + inner * np.random.default_rng(seed).uniform(-0.3, 0.3, grid.shape)


@pytest.mark.parametrize("seed", range(2))
def test_distances_on_a_folded_sheet_are_those_of_the_flat_one(seed):
    flat = sheet(24, seed)
    flat[abs(flat[:, 0] - 12) < 0.5, 0] = 12
    triangles = spatial.Delaunay(flat).simplices
    # The two halves end up a fraction of a mm apart, like the banks of a sulcus.
    x = flat[:, 0] - 12
    folded = Surface(np.c_[abs(x) * np.cos(0.02), flat[:, 1], x * np.sin(0.02)], triangles)
    exact = spatial.distance.cdist(flat, flat)
    targets, sources, _, lengths = folded.local_connectome(6.0).edges()
    assert (lengths >= exact[targets, sources] - 1e-9).all()
    assert_allclose(lengths, exact[targets, sources], rtol=0.01, atol=1e-9)
    assert (exact <= 5.9).sum() <= len(lengths) <= (exact <= 6).sum()
    assert_allclose(folded.distances_from([0, 575]), exact[[0, 575]].min(axis=0), rtol=0.01)


def test_distances_on_a_sphere_are_great_circles():
    arcs = 50 * np.arccos(np.clip(SPHERE.vertices @ SPHERE.vertices[100] / 50**2, -1, 1))
    assert_allclose(SPHERE.distances_from(100), arcs, rtol=0.005, atol=1e-5)


@pytest.mark.parametrize("subdivisions", [3, pytest.param(4, marks=pytest.mark.slow)])
def test_the_summed_input_is_an_integral_whatever_the_resolution(subdivisions):
    sphere = Surface.sphere(subdivisions, radius=50.0)
    local = sphere.local_connectome(40.0, lambda mm: np.exp(-((mm / 12) ** 2)))
    arcs = np.linspace(0, 40, 2001)
    integral = np.trapezoid(np.exp(-((arcs / 12) ** 2)) * 100 * np.pi * np.sin(arcs / 50), arcs)
    assert_allclose(local.weights.sum(axis=1), integral, rtol=0.015)


@pytest.mark.slow
def test_memory_follows_the_connections():
    sphere = Surface.sphere(5)
    tracemalloc.start()
    local = sphere.local_connectome(6.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert local.weights.nnz > 10 * sphere.size
    assert peak < 1.5 * sphere.size**2


def test_separate_pieces_and_flat_triangles():
    vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [2, 0, 0], [0, 0, 0.1], [1, 0, 0]]
    surface = Surface(vertices, [[0, 1, 2], [1, 0, 3], [1, 5, 2]])
    assert_allclose(surface.distances_from(0), [0, 1, 1, 2, np.inf, 1])
    assert np.isfinite(surface.normals).all()


@pytest.mark.parametrize("order", [1, -1])
def test_a_closed_mesh_faces_outwards_however_it_is_wound(order):
    surface = Surface(SPHERE.vertices + 500, SPHERE.triangles[:, ::order])
    assert_allclose(surface.normals, SPHERE.vertices / 50, atol=0.02)
    assert_allclose(surface.areas.sum(), 4 * np.pi * 50**2, rtol=0.01)
    # A closed layer of dipoles gives -1 / conductivity inside and nothing outside, however near.
    sensors = Sensors(500 + np.array([0, 0.999, 1.001, 3])[:, None] * SPHERE.vertices[7])
    assert_allclose(sensors.seeg_gain(surface, 0.25).sum(axis=1), [-4, -4, 0, 0], atol=1e-9)


def test_a_far_patch_is_a_point_dipole():
    surface, position = Surface(*SQUARE), np.array([300.0, -200, 500])
    towards = position - surface.vertices
    dipoles = (
        surface.areas * towards[:, 2] / np.linalg.norm(towards, axis=1) ** 3 / (4 * np.pi * 0.33)
    )
    assert_allclose(Sensors([position]).seeg_gain(surface)[0], dipoles, rtol=0.01)
    assert_allclose(Sensors([[0, 0, 2]]).seeg_gain(surface.vertices[:2]), [[1 / 4, 1 / 5]])


def test_values_by_region():
    surface = Surface(*SQUARE, regions=[2, 0, -1, 0], labels=["a", "thalamus", "c"])
    assert_array_equal(surface.by_vertex([[1, 2, 3]], default=9), [[3, 1, 9, 1]])
    assert_array_equal(surface.by_vertex({"a": 5}, default=0), [0, 5, 0, 5])
    assert_array_equal(surface.vertices_in("a"), [1, 3])
    assert_array_equal(surface.vertices_in(["thalamus", 2]), [0])
    assert_allclose(surface.means @ [1, 2, 4, 9], [(2 * 2 + 9 * 1.5) / 3.5, 0, 1])
    assert_array_equal(np.array([[1, 2, 4, 8]]) @ surface.membership, [[10, 0, 1]])
    assert_array_equal(surface.in_order_of(["C", "x", "a"]).regions, [0, 2, -1, 2])
    assert dataclasses.replace(surface, labels=list("xyz")).labels == tuple("xyz")


def test_the_patches_of_a_sphere_are_alike():
    assert repr(SPHERE) == "Surface(642 vertices, 1280 triangles, 6 regions)"
    assert_allclose(SPHERE.areas @ SPHERE.membership, SPHERE.areas.sum() / 6, rtol=0.15)


MISTAKES = {
    "`vertices` has shape": lambda: Surface(np.ones((3, 2)), [[0, 1, 2]]),
    "`triangles` holds 4.*0 to 3": lambda: Surface(SQUARE[0], [[0, 1, 4]]),
    "`triangles` holds 0.5": lambda: Surface(SQUARE[0], [[0.5, 1, 2]]),
    "`triangles` has shape": lambda: Surface(SQUARE[0], [0, 1, 2]),
    "`regions` has shape": lambda: Surface(*SQUARE, regions=[0]),
    "`regions` holds 1": lambda: Surface(*SQUARE, regions=[0, 1, 0, 0], labels=["a"]),
    "`subdivisions` is 20": lambda: Surface.sphere(20),
    "`cutoff` is nan": lambda: SPHERE.local_connectome(np.nan),
    "No two vertices": lambda: SPHERE.local_connectome(0.01),
    "the limit is": lambda: Surface.sphere(5).local_connectome(np.inf),
    "is a mask": lambda: SPHERE.distances_from(SPHERE.regions == 0),
    "`default`": lambda: SPHERE.by_vertex({"0": 1.0}),
    "one a region: 6": lambda: SPHERE.by_vertex([1.0]),
    "'V1' names 0 regions": lambda: SPHERE.vertices_in("V1"),
    "`labels` lacks": lambda: SPHERE.in_order_of(["0"]),
    "`labels` is for 1 sensors": lambda: Sensors(np.eye(3), ["a"]),
    "`gain` is no matrix": lambda: Sensors(np.eye(3), gain=np.ones(3)),
    "lies on source 1": lambda: Sensors([[0, 1, 0]]).seeg_gain(np.eye(3)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()


def test_a_sulcus_keeps_the_side_that_its_triangles_give_it():
    is_low = (SPHERE.vertices[SPHERE.triangles, 2] < 0).all(axis=1)
    bowl = Surface(SPHERE.vertices, SPHERE.triangles[is_low, ::-1])
    assert bowl.normals[SPHERE.vertices[:, 2].argmin(), 2] > 0.9


def test_values_of_xarray_go_to_vertices_by_their_labels():
    cortex = Surface(SPHERE.vertices, SPHERE.triangles, np.arange(SPHERE.size) % 2, ["a", "b"])
    assert cortex.by_vertex(xr.DataArray([2, 1], {"region": ["b", "a"]}))[:2].tolist() == [1, 2]
