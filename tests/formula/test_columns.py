import formulaic
import numpy as np
import pytest

from occuprior.errors import FormulaError

# Models that do not depend on the origin of any covariate.
HIERARCHICAL = [
    "x + z",
    "x + I(x^2) + I(x^3)",
    "I(x/1000) + I(-x^2/5)",
    "x*z*w",
    "(x + z + habitat)^2",
    "x + z + I(x*z)",
    "(x + I(x^2))*habitat",
    "0 + habitat + x + I(x^2)",
    "0 + habitat + habitat:x",
    "0 + habitat:soil + x*z",
    "habitat/x",
    "habitat*soil*x",
    "habitat:soil + soil:x",
    "wet*x",
    "band*x",
    "poly(x, 3)*z",
    "poly(x, 2, raw=True)",
    "bs(x, df=5) + z",
    "scale(x)*z",
]
OTHERS = [
    "0 + x",
    "0 + x + I(x^2)",
    "0 + x*z",
    "0 + wet + x",
    "0 + band + x",
    "0 + habitat:x",
    "0 + poly(x, 2)",
    "0 + bs(x, df=4)",
    "I(x^2)",
    "x + I(x^3)",
    "x:z",
    "x + x:z",
    "x + x:wet",
    "x + x:habitat",
    "soil + habitat:x",
    "habitat + habitat:soil:x",
    "x + z + w + x:z:w",
    "x*z + I(x^2):z",
    "log(x) + I(log(x)^2) + I(z**0.5)",
    "log(x):z + exp(w)",
]


def assert_same_span(one, other):
    assert one.shape == other.shape
    one, other = (np.linalg.qr(m / np.linalg.norm(m, axis=0)).Q for m in (one, other))
    np.testing.assert_allclose(one @ (one.T @ other), other, atol=1e-9)


@pytest.mark.parametrize("formula", HIERARCHICAL + OTHERS)
def test_standardising_keeps_the_model(build, sites, formula):
    design, rows = build(formula, sites)
    plain, raw = build(formula, sites, False)
    independent = formulaic.model_matrix(formula.replace("x^", "x**").replace("x)^", "x)**"), sites)
    assert_same_span(raw.values, independent.to_numpy(float))
    assert_same_span(rows.values, raw.values)
    np.testing.assert_allclose(raw.values @ design.to_original, rows.values, atol=1e-9)
    np.testing.assert_array_equal(plain.to_original, np.eye(len(plain.terms)))


@pytest.mark.parametrize("formula", [*HIERARCHICAL, "ns(x, 3)*soil", "cr(x, df=4)"])
def test_units_and_origin_do_not_matter(build, sites, formula):
    other = sites.assign(x=sites.x / 1000 - 40, z=sites.z * 1.8 + 32, band=sites.band / 1000 - 0.5)
    expected = build(formula, sites)[1].values
    np.testing.assert_allclose(build(formula, other)[1].values, expected, atol=1e-9)


@pytest.mark.parametrize("formula", ["0 + x*z", "x + I(x^3)", "x:habitat", "log(x)*sqrt(z)"])
def test_units_do_not_matter_where_the_origin_does(build, sites, formula):
    other = sites.assign(x=sites.x * 1e-9, z=sites.z * 1e12)
    expected = build(formula, sites)[1].values
    np.testing.assert_allclose(build(formula, other)[1].values, expected, atol=1e-9)


def test_what_is_standardised_and_what_is_raw(build, sites):
    design, rows = build("~ z + I(z^2) + wet + I(x > 1000) + log(x) + offset(log(z))", sites)
    z, log_x = ((v - v.mean()) / v.std() for v in (sites.z, np.log(sites.x)))
    expected = np.column_stack([z, z**2, sites.wet, sites.x > 1000, log_x])
    np.testing.assert_allclose(rows.values[:, 1:], expected, atol=1e-12)
    np.testing.assert_allclose(rows.offset, np.log(sites.z))
    assert list(design.scaling.index) == ["z", "log(x)"]
    assert design.scaling.loc["z", "scale"] == pytest.approx(sites.z.std())


def test_scaling_says_where_a_covariate_is_only_scaled(build, sites):
    assert build("~ x + x:z", sites)[0].scaling.only_scaled_in.to_dict() == {"x": "x:z", "z": ""}
    assert build("~ x", sites, False)[0].scaling.empty


@pytest.mark.parametrize("text", ["ns(x, knots=c(900, 1500))", "cr(x, knots=[900, 1500])"])
def test_natural_splines_span_the_truncated_power_basis(build, sites, text):
    x = np.linspace(-1000, 4000, 50)
    knots = [sites.x.min(), 900, 1500, sites.x.max()]
    d = [
        (np.fmax(x - k, 0) ** 3 - np.fmax(x - knots[3], 0) ** 3) / (knots[3] - k) for k in knots[:3]
    ]
    values = build(text, sites)[0].rows(sites[:50].assign(x=x)).values
    assert_same_span(values, np.column_stack([x**0, x, d[0] - d[2], d[1] - d[2]]))


def test_poly_is_orthonormal(build, sites):
    values = build("0 + poly(x, 6)", sites, False)[1].values
    np.testing.assert_allclose(values.T @ values, np.eye(6), atol=1e-12)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("z + x + feet", "feet is collinear with x in"),
        ("wet + dry", "dry is collinear with Intercept, wet"),
        ("wet + I(wet^2)", r"I\(wet\^2\) is collinear with wet"),
        ("x + same", "same is constant"),
        ("x + country", "country is constant"),
        ("x + (1 | country)", "at least two groups"),
        ("wet:dry", "wet:dry is 0 in every row"),
        ("site + x", "121 coefficients"),
    ],
)
def test_columns_that_cannot_be_told_apart(build, sites, formula, message, standardize):
    sites = sites.assign(feet=sites.x * 3.28, dry=1 - sites.wet, same=0.1, country="CH")
    with pytest.raises(FormulaError, match=message):
        build(formula, sites, standardize)


def test_raw_powers_of_a_year_are_not_called_collinear(build, sites):
    assert len(build("year + I(year^2) + I(year^3)", sites, False)[0].terms) == 4
