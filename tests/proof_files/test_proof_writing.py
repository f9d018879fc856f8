"""What a certificate prints, and its LaTeX."""

import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import pytest
import sympy
from proofs.proof_references import REFERENCES
from sympy.parsing.sympy_parser import implicit_multiplication, standard_transformations

import discretize
import flows
import lyapunov
from discretize import k, xs
from flows import dot, gap, grad, norm, x, x0, x_star
from lyapunov import Convex, StronglyConvex, certify, load, p

HERE = Path(__file__).parent
ODD = r"50% of $x_1$ & \input{no} #γ <é> y_{"
CLASSICAL = [
    "descent",
    "Nesterov",
    "Nesterov, as on paper",
    "Nesterov, textbook energy",
    "friction 3/t",
    "friction r/t",
]
needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        (
            "friction 3/t",
            ["certified: a bound that falls like 1/t^2", "(f(x(t)) - f*) <= 2 * |x0 - x*|^2 / t^2 from rest"],
        ),
        ("Nesterov", ["like 1/k^2", "(f(x[k]) - f*) <= 2 * |x0 - x*|^2 / (k + 1)^2 from rest"]),
        ("integral", ["a bound on a total", "the integral of t**2 * |grad(x)|^2 up to t <= ", "from rest at t = 3"]),
        ("friction r/t", ["for all r >= 3,", "<= (r - 1) * |x0 - x*|^2 / t^2"]),
        ("Nesterov, as on paper", ["factor 1 - sqrt(mu)/sqrt(L)", "for all L > 0, 0 < mu < L,"]),
        ("critical damping", ["certified: rate 4/3", "exp(-(4/3) t) * V at the start"]),
    ],
)
def test_the_printed_claim(name, parts):
    proof = REFERENCES[name]()
    assert all(part in repr(proof) for part in parts), repr(proof)
    assert r"\le" in proof._repr_latex_()


def test_an_energy_that_never_rises():
    proof = certify(discretize.gradient_descent(1), lyapunov.Smooth(1), energy=gap(xs[k]), factor=1)
    assert repr(proof).startswith("certified: a bound for all time")
    falling = certify(discretize.gradient_descent(1), lyapunov.Convex(1), energy=norm(grad(xs[k])) ** 2, factor=1)
    assert repr(falling).startswith("certified: the energy never rises") and "with V = norm(grad(" in repr(falling)


def test_printed_figures_are_rounded_to_the_safe_side():
    rate, constant = Fraction(2000, 3001), Fraction(10000, 3001)
    bound = norm(x - x_star) ** 2 <= constant * sympy.exp(-rate * flows.t) * norm(x0 - x_star) ** 2
    proof = certify(flows.gradient_flow(), StronglyConvex(1), bound=bound)
    shown = re.search(r"<= (\S+) \* exp\(-(\S+) t\)", repr(proof))
    assert 0 < Fraction(shown[1]) - constant < 0.01 and 0 < rate - Fraction(shown[2]) < 1e-14


def test_a_custom_start_is_spelled_out():
    step = sympy.Eq(xs[k + 1], xs[k] - grad(xs[k]) / 2)
    proof = certify(discretize.Method(step, start={xs[k]: x0 - grad(x0)}), StronglyConvex(0.1, 1))
    assert repr(proof).endswith("from the start x[k] = x0 - grad(x0)")
    assert r"x_{0} = x_{\mathrm{in}} - \nabla f(x_{\mathrm{in}})" in proof.latex()


def test_latex_holds_the_numbers():
    source = load(HERE / "example20_v1.json").latex(standalone=False)
    assert r"V_{k+1} \le 0.9754513\,V_k" in source and r"\frac{11}{120}\,\nabla f(x_{k})" in source
    assert "documentclass" not in source and r"\approx" not in source
    assert "strong quasiconvexity" in source and "(secant inequality)" in source


def read_back(formula, names):
    """Printed mathematics as SymPy, on a line, where an inner product is a product."""
    rules = [
        (r"x_\\star", " xstar "),
        (r"([a-zV])_\{?k\+1\}", r" \1next "),
        (r"x_\{k-1\}", " xlast "),
        (r"([a-zV])_(?:\{k\}|k)", r" \1now "),
        (r"V_0|V\(0\)", " Vfirst "),
        (r"x_0", " xfirst "),
        (r"\\dot ([xV])", r" \1dot "),
        (r"\\nabla f", " G"),
        (r"I_\{(\d)\}", r" I\1"),
        (r"\^\{(\d)\}|\^(\d)", r"**\1\2 "),
        (r"\\frac\{([^{}]*)\}\{([^{}]*)\}", r" ((\1)/(\2)) "),
        (r"\\\|(.*?)\\\|", r" (\1)"),
        (r"\\langle (.*?), (.*?)\\rangle", r" (\1)*(\2)"),
        (r"\\,", " * "),
        (r"\b([kqtL])\(", r"\1*("),
        (r"(?<=\d)([kqtL])\(", r"\1*("),
        (r"Lq", "L*q"),
    ]
    for pattern, replacement in rules:
        formula = re.sub(pattern, replacement, formula)
    transformations = (*standard_transformations, implicit_multiplication)
    return sympy.nsimplify(sympy.parse_expr(formula, dict(names), transformations), rational=True)


@pytest.mark.parametrize("name", ["descent", "Nesterov", "Nesterov, as on paper", "friction 3/t"])
def test_the_printed_identities_follow_from_the_printed_definitions(name):
    source = REFERENCES[name]().latex(standalone=False)
    lines = [line for block in re.findall(r"selectfont\n(.*?)\\end", source, re.S) for line in block.splitlines()]
    equations = [line.split("$")[1].split(" = ") for line in lines if " = " in line]
    now, last, first, star, speed, time, count, u, z = sympy.symbols("xnow xlast xfirst xstar xdot t k u z")
    G, F = sympy.Function("G"), sympy.Function("F")
    names = {"G": G, "F": F, "x": now}
    for left, right in equations:
        if found := re.fullmatch(r"I_\{(\d)\}\((u|u, z)\)", left):
            names[f"I{found[1]}"] = sympy.Lambda((u, z) if "z" in left else (u,), read_back(right, names))
        elif left in ("y_k", "x_{k+1}", "V_k", "V", r"\ddot x"):
            names["push" if "ddot" in left else str(read_back(left, {}))] = read_back(right, names)
    if "push" in names:
        V = names["V"]
        rise = V.diff(time) + V.diff(now).subs(F(now).diff(now), G(now)) * speed + V.diff(speed) * names["push"]
        names |= {"Vdot": rise, "Vfirst": V.xreplace({time: 0, now: first, speed: 0})}
    else:
        V = names["Vnow"]
        names["Vnext"] = V.xreplace({count: count + 1, now: names["xnext"], last: now})
        names["Vfirst"] = V.xreplace({count: 0, now: first, last: first})
    assert V.has(star) and all("V" in left for left, _ in equations[-3:])
    for left, right in equations[-3:]:
        difference = (read_back(left, names) - read_back(right, names)).xreplace({G(star): 0, F(star): 0})
        assert sympy.cancel(difference) == 0


def compiled(folder, source):
    """The number of pages."""
    (folder / "proof.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "proof.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout
    return int(re.search(r"\((\d+) page", done.stdout)[1])


def together(proofs):
    others = "".join(r"\newpage" + proof.latex(standalone=False) for proof in proofs[1:])
    return proofs[0].latex().replace(r"\end{document}", others + r"\end{document}")


@needs_pdflatex
def test_each_classical_proof_fits_a_page(tmp_path):
    assert compiled(tmp_path, together([REFERENCES[name]() for name in CLASSICAL])) == len(CLASSICAL)


@needs_pdflatex
def test_every_proof_compiles(tmp_path):
    proofs = [ask() for ask in REFERENCES.values()] + [load(path) for path in sorted(HERE.glob("version1/*.json"))]
    proofs.append(certify(discretize.triple_momentum(1e-8, 1e-6), StronglyConvex(1e-8, 1e-6)))
    assert compiled(tmp_path, together(proofs)) >= len(proofs)


@needs_pdflatex
def test_users_text_stays_text(tmp_path):
    xi, odd = sympy.IndexedBase("ξ_a"), sympy.Symbol(ODD[:22], positive=True)
    greek = discretize.Method(
        [sympy.Eq(xi[k + 1], xi[k] / 8 + grad(xs[k])), sympy.Eq(xs[k + 1], xs[k] - xi[k + 1] / 3)]
    )
    error = p - x_star
    own = {ODD: dot(grad(p), error) - norm(error) ** 2 / 2, "bound": norm(error) ** 2 - norm(grad(p)) ** 2}
    proofs = [
        certify(greek, lyapunov.FunctionClass(own, name=ODD)),
        certify(
            flows.heavy_ball(2 * sympy.sqrt(odd)), StronglyConvex(odd), rate=sympy.sqrt(odd), for_all={odd: (0, 1)}
        ),
    ]
    for proof in proofs:
        assert r"\input" not in proof.latex() + proof._repr_latex_() and r"50\% of \$x\_1\$" in proof.latex()
    assert compiled(tmp_path, together(proofs)) >= 2


def test_a_symbol_named_like_a_constant_of_the_class_is_kept_apart():
    L = sympy.Symbol("L", positive=True)
    source = certify(discretize.gradient_descent(1 / (2 * L)), Convex(2 * L), for_all={L: (0, sympy.oo)}).latex()
    assert r"is $\hat L$-Lipschitz, with $\hat L = 2L$" in source
