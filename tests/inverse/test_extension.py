import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

from calderon.runtime.errors import InputError
from calderon.theory import Extension, HilbertModulus, LogModulus

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3)) / 50
Y = np.c_[np.sign(X[:, 0]), np.sin(90 * X[:, 1:])]
QUERIES = np.r_[RNG.normal(size=(40, 3)) / 30, X[:10] + RNG.normal(size=(10, 3)) / 2000]


@pytest.mark.parametrize("family", [LogModulus, HilbertModulus])
def test_a_fitted_modulus_is_a_subadditive_envelope_that_touches(family):
    omega = family.fit(X, Y)
    assert (pdist(Y) / omega(pdist(X))).max() == pytest.approx(1)
    values = omega(np.linspace(0, 1, 2000))
    assert values[0] == 0
    assert (np.diff(values) >= 0).all()
    assert (np.diff(values[1:] / np.arange(1, 2000)) <= 0).all()


@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_the_condition_for_concavity_is_sharp(factor):
    omega = LogModulus(constant=1, exponent=2, threshold=factor * np.exp(-1.5))
    assert (np.diff(omega(np.linspace(0, 0.1, 2000)), 2) <= 1e-12).all() == (factor < 1)
    assert omega.is_concave == (factor < 1)


def test_the_logarithmic_fit_finds_the_exponent():
    x = np.r_[0, np.geomspace(1e-9, 1e-3, 30)]
    y = LogModulus(constant=3, exponent=1.5, threshold=0.2)(x)
    assert LogModulus.fit(x, y).exponent == pytest.approx(1.5, rel=0.1)


@pytest.mark.parametrize("one_point", [False, True])
def test_extensions_interpolate_within_the_convex_hull(one_point):
    extension = Extension(X, Y, one_point=one_point)
    np.testing.assert_allclose(extension(X), Y, atol=1e-6)
    weights = extension.weights(QUERIES)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(1), 1)


def test_the_global_extension_keeps_the_modulus_between_any_two_points():
    extension, points = Extension(X, Y), np.r_[X, QUERIES]
    assert (pdist(extension(points)) <= extension.modulus(pdist(points)) + 1e-6).all()


def test_the_one_point_extension_keeps_any_concave_modulus_to_the_samples():
    omega = LogModulus.fit(X, Y)
    values = Extension(X, Y, omega, one_point=True)(QUERIES)
    assert (cdist(values, Y) <= omega(cdist(QUERIES, X)) + 1e-6).all()


def test_the_weights_are_those_of_a_general_solver():
    extension = Extension(X, Y)
    near = extension.modulus(cdist(QUERIES[:1], X))[0] ** 2
    table = extension.modulus(cdist(X, X)) ** 2 + cdist(Y, Y) ** 2
    found = minimize(
        lambda shares: (2 * shares @ near - shares @ table @ shares / 2, 2 * near - table @ shares),
        np.full(40, 1 / 40),
        jac=True,
        bounds=[(0, 1)] * 40,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(extension.weights(QUERIES[:1])[0], found.x, atol=1e-4)


def test_one_sample_or_one_value_extends_to_a_constant():
    np.testing.assert_allclose(Extension(X[:1], Y[:1])(QUERIES[:2]), Y[[0, 0]])
    np.testing.assert_allclose(Extension(X[[0, 0, 1]], Y[[0, 0, 0]])(QUERIES[:2]), Y[[0, 0]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Extension(X[[0, 0, 1]], Y[[0, 1, 2]] + [[0], [1], [2]]), "same input"),
        (lambda: Extension(X, Y[1:]), "Cannot pair"),
        (lambda: Extension(X * np.nan, Y), "not finite"),
        (lambda: Extension(X, Y, np.sqrt), "HilbertModulus"),
        (lambda: Extension(X, Y, np.sqrt, one_point=True), "do not obey"),
        (
            lambda: Extension(
                X, Y, LogModulus(constant=99, exponent=1, threshold=0.9), one_point=True
            ),
            "concave",
        ),
        (lambda: Extension(X, Y)(X[0]), "first axis"),
    ],
)
def test_what_cannot_be_extended_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
