import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pytest
from closed_forms import wavy

import discretize
import flows
import lyapunov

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
