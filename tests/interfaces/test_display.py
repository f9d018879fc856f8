import shutil
import subprocess
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy
from closed_forms import wavy

import discretize
import flows
import lyapunov
from discretize import k, schemes, xs
from flows import gap, grad, norm, t, x, x_star
from flows.language.printing import latex, text

METHOD = discretize.heavy_ball(0.05, 0.2, 0.01)
CLASS = lyapunov.StronglyQuasiconvex(0.5, 6)


def test_plots_draw_the_data_on_the_axes_given_and_keep_labels_as_text():
    run = discretize.run(METHOD, wavy, [3, 1], 20)
    report = lyapunov.check(run, factor=0.99)
    drawn = {"path": run.xs[:, 1], "convergence": run.values, "coordinates": run.xs[:, 0]}
    figure, axes = plt.subplots(1, 4)
    for ax, (kind, heights) in zip(axes, drawn.items(), strict=False):
        assert run.plot(ax, kind=kind, label=r"cost in $\nonsense$") is ax
        assert np.array_equal(ax.lines[0].get_ydata(), heights)
        ax.legend()
    assert axes[0].collections  # the contours
    assert report.plot(axes[3], label=r"$\nonsense$") is axes[3]
    np.testing.assert_allclose(axes[3].lines[1].get_ydata(), report.energies[0] * 0.99 ** np.arange(21))
    figure.canvas.draw()
    with pytest.raises(ValueError, match="two coordinates"):
        discretize.run(METHOD, wavy, 3, 20).plot(kind="path")


def test_a_trajectory_survives_savez(tmp_path):
    run = discretize.run(METHOD, wavy, [3, 1], 20)
    np.savez(tmp_path / "run.npz", **run.to_arrays())
    assert np.array_equal(np.load(tmp_path / "run.npz")["xs"], run.xs)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_formulas_are_valid_latex(tmp_path):
    rk4 = discretize.derive(flows.vanishing_damping(), discretize.schemes.rk4, 0.1)
    shown = [
        METHOD,
        METHOD.flow,
        METHOD.derivation,
        rk4.derivation,
        discretize.ceqn(1, 1),
        discretize.nesterov(1e-9, (k - 1) / (k + 2), sympy.Symbol("c") / 2),
        discretize.modified_flow(METHOD, 2),
        lyapunov.theorem(METHOD, CLASS).energy,
    ]
    body = "\n".join(item._repr_latex_() for item in shown)
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"], cwd=tmp_path, check=True, capture_output=True
    )


def test_results_are_short_and_render_in_notebooks():
    bound = lyapunov.theorem(METHOD, CLASS)
    report = lyapunov.check(discretize.run(METHOD, wavy, [3, 1], 20), bound.energy)
    for item in (METHOD.flow, METHOD, bound, report, lyapunov.certify(METHOD, CLASS)):
        assert len(repr(item)) < 900 and "object at" not in repr(item)
        assert item._repr_latex_().startswith(r"$$\begin{aligned}")


@pytest.mark.parametrize("package", [flows, discretize, lyapunov])
def test_a_package_lists_its_public_names_and_loads_each(package):
    assert dir(package) == sorted(package.__all__) and "heavy_ball" in flows.__all__
    assert all(getattr(package, name) is not None for name in package.__all__)
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = package.no_such_name


def printed_lines(method):
    return [line.strip() for line in repr(method).split("):", 1)[1].strip().splitlines()]


def test_nesterovs_method_prints_as_in_a_textbook():
    ahead = "y = x[k] + (k - 1)/(k + 2)*(x[k] - x[k - 1])"
    preset = discretize.nesterov(1, (k - 1) / (k + 2))
    assert printed_lines(preset) == [ahead, "x[k + 1] = y - step*grad(y)"]
    derived = discretize.derive(flows.vanishing_damping(), schemes.look_ahead, 0.1)
    assert printed_lines(derived) == [ahead, "x[k + 1] = y - h**2*grad(y)"]
    assert r"y = {x}_{k} + \frac{k - 1}{k + 2}\, \left({x}_{k} - {x}_{k - 1}\right) \\" in preset.latex()
    assert r"\ddot x + \frac{r}{t}\, \dot x + \nabla f(x) = 0" in derived.flow.latex()


def test_long_fractions_print_with_six_digits():
    weight = Fraction(10**30 + 7, 3 * 10**30)
    typed = discretize.Method(sympy.Eq(xs[k + 1], xs[k] + weight * (xs[k] - xs[k - 1]) - grad(xs[k])))
    assert printed_lines(typed) == ["x[k + 1] = x[k] + 0.333333*(x[k] - x[k - 1]) - grad(x[k])"]
    assert typed.update.rhs.coeff(xs[k - 1]) == -weight
    for item in (typed, typed.derivation, flows.heavy_ball(weight), flows.Flow(x.diff(t) + weight * grad(x))):
        assert "0.333333" in item._repr_latex_() and "0000000" not in repr(item) + item._repr_latex_()


@pytest.mark.parametrize(
    "method",
    [
        discretize.heavy_ball(0.1, 0.5, 0.2),
        discretize.nesterov(0.1, 0.5, 0.2),
        discretize.triple_momentum(1, 4),
        discretize.derive(flows.vanishing_damping(1.5, 1), schemes.look_ahead, 0.1),
        discretize.derive(flows.vanishing_damping(4, 1), schemes.implicit_friction, 0.1),
        discretize.Method(sympy.Eq(xs[k + 1], xs[k - 2] - grad(xs[k] - grad(xs[k] - grad(xs[k - 1]))) / 4)),
    ],
    ids=lambda method: method.name,
)
def test_the_printed_lines_compute_the_step_that_is_run(method):
    points = discretize.run(method, lambda p: p**4 / 4, 0.5, 5).xs
    names = {symbol.name: float(value) for symbol, value in method.params.items()}
    names |= {"k": 4, "x": dict(enumerate(points[:5])), "grad": lambda p: p**3}
    exec("\n".join(printed_lines(method)), names)
    assert names["x"][5] == pytest.approx(points[5], rel=1e-12)


def test_differences_and_factors_print_as_on_paper():
    q = sympy.Symbol("q", positive=True)
    assert (text(x - x_star), latex(x - x_star), text(x_star - x)) == ("x - x_star", r"x - x_\star", "x_star - x")
    assert text(norm(2 * (x - x_star) + t * x.diff(t))) == "norm(t*x' + 2*(x - x_star))"
    for factor in (1 - q, sympy.factor(1 - q)):
        scaled = factor * (gap(x) + norm(x - x_star) ** 2)
        assert text(scaled) == "(1 - q)*(gap(x) + norm(x - x_star)**2)"
        assert latex(scaled).startswith(r"\left(1 - q\right)\, \left(")
