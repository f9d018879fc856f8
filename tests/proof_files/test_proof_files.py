"""Saving and loading proofs."""

import json
import os
import random
import re
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest
import sympy
from proof_files.proof_checker import accepts
from proofs.proof_references import REFERENCES

import discretize
import flows
import lyapunov
from discretize import k, schemes, xs
from flows import dot, grad, norm, x, x_star
from lyapunov import InvalidProof, StronglyConvex, certify, load, p
from lyapunov.proofs.formats import files, limits

VERSION_1 = Path(__file__).with_name("example20_v1.json")
FIGURES = json.loads(VERSION_1.with_name("version1_figures.json").read_text())
CONVEX = StronglyConvex(0.1, 1)
ODD = r"50% of $x_1$ & \input{no} #γ <é> y_{"
OWN = lyapunov.FunctionClass(
    {ODD: dot(grad(p), p - x_star) - norm(p - x_star) ** 2 / 2, "bound": norm(p - x_star) ** 2 - norm(grad(p)) ** 2},
    name=ODD,
)


@pytest.fixture(scope="module")
def proofs():
    xi = sympy.IndexedBase("ξ_a")
    greek = discretize.Method(
        [sympy.Eq(xi[k + 1], xi[k] / 8 + grad(xs[k])), sympy.Eq(xs[k + 1], xs[k] - xi[k + 1] / 3)]
    )
    return [
        certify(discretize.nesterov(1, 0.2, 0.1), CONVEX),
        certify(discretize.triple_momentum(1e-8, 1e-6), StronglyConvex(1e-8, 1e-6)),
        certify(discretize.gradient_descent(Fraction(1, 3)), lyapunov.PolyakLojasiewicz(0.1, 3)),
        certify(discretize.derive(flows.hessian_damped(2, 0.2), schemes.implicit_euler, h=0.1), StronglyConvex(1)),
        certify(flows.hessian_damped(0.8, 0.2), lyapunov.StronglyQuasiconvex(0.5, kappa=0.5)),
        certify(flows.gradient_flow(), CONVEX, energy=norm(grad(x)) ** 2),
        certify(greek, OWN),
    ]


def load_bytes(folder, data):
    (folder / "proof.json").write_bytes(data)
    return load(folder / "proof.json")


def resealed(content):
    """As a forger would leave it."""
    body = {key: value for key, value in content.items() if key not in ("format", "version", "sha256")}
    return json.dumps(content | {"sha256": files.checksum(body)}).encode()


def saved(name, folder):
    REFERENCES[name]().save(folder / "saved.json")
    return json.loads((folder / "saved.json").read_text())


def loads(folder, data):
    try:
        return bool(load_bytes(folder, data))
    except InvalidProof:
        return False


def test_a_loaded_proof_says_what_the_saved_one_said(proofs, tmp_path):
    for proof in proofs:
        proof.save(tmp_path / "proof.json")
        loaded = load(tmp_path / "proof.json")
        for name in ("status", "factor", "rate", "constant", "lower_bound", "smoothness"):
            assert getattr(loaded, name) == getattr(proof, name)
        assert loaded.energy.expression == proof.energy.expression
        assert accepts(json.loads((tmp_path / "proof.json").read_text()))
        assert loaded.function_class.constants == proof.function_class.constants
        assert repr(loaded).splitlines()[-1] == repr(proof).splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["proof.json"]


def test_version_1_keeps_opening():
    proof = load(VERSION_1)
    assert proof.factor == 0.9754513 and proof.lower_bound == 0.775
    assert "x[k] <- 1.8*x[k] - 0.8*x[k-1] - 11/120*grad(x[k]) + 0.05*grad(x[k-1])" in repr(proof)
    assert "StronglyQuasiconvex(gamma=0.5, L=6)" in repr(proof)


def test_the_printed_claim_is_not_rounded_into_a_false_one(tmp_path):
    proof = certify(discretize.gradient_descent(0.19999996), StronglyConvex(Fraction(1, 3), 9.999996))
    proof.save(tmp_path / "proof.json")
    assert "step=0.19999996" in repr(proof)
    assert "StronglyConvex(mu=1/3, L=9.999996)" in repr(load(tmp_path / "proof.json"))


def test_a_gradient_at_the_minimiser_is_not_a_word_of_the_format(proofs, tmp_path):
    proofs[-1].save(tmp_path / "proof.json")
    content = json.loads((tmp_path / "proof.json").read_text())
    content["oracles"]["f"]["inequalities"]["bound"]["terms"] += ["1*gap_f(x_star)", "1*norm(grad_f(x_star))**2"]
    with pytest.raises(InvalidProof, match="not defined"):
        load_bytes(tmp_path, resealed(content))


def test_a_step_that_cannot_be_taken_proves_nothing(tmp_path):
    """On this class z1 exists only if x is the minimiser, so a method that stands still "contracts" on every run."""
    certify(discretize.gradient_descent(1), StronglyConvex(1, 1)).save(tmp_path / "proof.json")
    content = json.loads((tmp_path / "proof.json").read_text())
    content["method"]["update"] = ["x[k] <- x[k] + grad_f(z1) - grad_f(z2)"]
    content["points"] = ["z1 = x[k] + grad_f(z1)", "z2 = x[k] + 2*grad_f(z1) - grad_f(z2)"]
    content["energy"] = ["1*norm(x[k] - x_star)**2"]
    content["oracles"]["f"]["inequalities"] = {
        "curvature": {"terms": ["-0.5*norm(grad_f(p) - grad_f(q) - p + q)**2"], "points": []}
    }
    del content["claims"]["ceiling"]
    content["claims"]["floor"] |= {"floor": "1", "uses": [], "squares": []}
    uses = [{"weight": "10", "oracle": "f", "inequality": "curvature", "p": "z1", "q": q} for q in ("z2", "x_star")]
    content["claims"]["decrease"] |= {"factor": "0.5", "uses": uses, "squares": []}
    with pytest.raises(InvalidProof, match="no unique solution"):
        load_bytes(tmp_path, resealed(content))


def test_each_altered_number_is_rejected(tmp_path):
    certify(discretize.heavy_ball(1, 0.5), CONVEX).save(tmp_path / "good.json")
    text = (tmp_path / "good.json").read_text()
    ends = [found.end() for found in re.finditer(r"\d+", text)]
    assert len(ends) > 50
    for end in ends:
        with pytest.raises(InvalidProof):
            load_bytes(tmp_path, (text[: end - 1] + str((int(text[end - 1]) + 1) % 10) + text[end:]).encode())


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"factor": "0.9754513"', '"factor": "0.975451"', "decrease claim does not follow"),
        ("11/120*grad", "12/120*grad", "decrease claim does not follow"),
        ('"floor": "1"', '"floor": "2"', "floor claim does not follow"),
        ('"gamma": "0.5"', '"gamma": "0.6"', "not the one that"),
        ('"gamma": "0.5"', '"gamma": "7"', "empty class"),
        ('"gamma": "0.5"', '"mu": "0.5"', "not the constants"),
        ('"StronglyQuasiconvex"', '"os.system"', "no class"),
        ("factor*V", "factor**2*V", "statement"),
        ("is differentiable", "is arbitrary", "notation"),
        ('"x[k-1] = x0"', '"x[k-1] = 0"', "ceiling claim does not follow"),
        ('"ceiling": "', '"ceiling": "-', "ceiling claim does not follow"),
        ('"points": [],\n  "at rest"', '"points": ["z1 = x[k] + 2*grad(z1)"], "at rest"', "not given by"),
        ('"version": 1', '"version": 3', "version 3"),
        ('"version": 1', '"version": 2', "exactly the fields"),
        ('"factor": "0.9754513"', '"factor": "1"', "not below 1"),
        ('"secant": {', '"other": {', "does not list"),
        ('"x[k+1] = 1.8', '"x[k-1] = 1.8', "cannot be defined as a point"),
        ('"version": 1', '"version": 1, "status": "tight"', "exactly the fields"),
        ('"floor": "1"', '"floor": "1e999999999"', "is not a decimal"),
        ('"floor": "1"', f'"floor": "{"9" * 5000}"', "is not a decimal"),
        ('"floor": "1"', '"floor": "1/0"', "divides by zero"),
        ('"floor": "1"', '"floor": 1', "in quotes"),
        ("11/120*grad(x[k])", "__import__('pathlib').Path('ran').touch()", "is not a number times"),
        ("11/120*grad(x[k])", "11/120*grad(y7)", "not defined"),
        ("11/120*grad(x[k])", "1e999*grad(x[k])", "rescale"),
    ],
    ids=lambda value: value[:30],
)
def test_a_forger_who_repairs_the_checksum_is_still_caught(tmp_path, monkeypatch, old, new, reason):
    monkeypatch.chdir(tmp_path)
    text = VERSION_1.read_text()
    assert old in text and load_bytes(tmp_path, resealed(json.loads(text)))
    with pytest.raises(InvalidProof, match=reason):
        load_bytes(tmp_path, resealed(json.loads(text.replace(old, new))))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", [None, "friction r/t", "triple momentum, L = 4"])
def test_any_field_of_the_wrong_type_is_rejected_with_a_reason(tmp_path, name):
    content = saved(name, tmp_path) if name else json.loads(VERSION_1.read_text())

    def slots(node):
        for key in list(node if isinstance(node, dict) else range(len(node))[:1]):
            yield node, key
            yield from slots(node[key]) if isinstance(node[key], dict | list) else ()

    for node, key in list(slots(content)):
        kept = node[key]
        for node[key] in (7, "?", [[]], {"?": {}}):
            if key != "sha256":
                with pytest.raises(InvalidProof):
                    load_bytes(tmp_path, resealed(content))
        node[key] = kept


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (lambda text: text[: len(text) // 2], "not whole"),
        (lambda text: "", "not whole"),
        (lambda text: "[]", "does not say"),
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: text + " " * limits.MAX_BYTES, "larger than"),
        (lambda text: text.replace('"factor":', '"factor": "0.5", "factor":'), "twice"),
        (
            lambda text: re.sub(r'"weight": "[^"]*', lambda m: f'"weight": "1/{10**500 + m.start()}', text),
            "denominator",
        ),
    ],
)
def test_a_broken_file_is_rejected(tmp_path, data, reason):
    with pytest.raises(InvalidProof, match=reason):
        load_bytes(tmp_path, data(VERSION_1.read_text()).encode())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_as_editors_save_it(tmp_path, encoding):
    text = json.dumps(json.loads(VERSION_1.read_text()), indent="\t", sort_keys=True).replace("\n", "\r\n")
    assert load_bytes(tmp_path, text.encode(encoding)).factor == 0.9754513


def test_a_failed_save_leaves_the_old_file(proofs, tmp_path, monkeypatch):
    (tmp_path / "proof.json").write_text("old")

    def full(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        proofs[0].save(tmp_path / "proof.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_only_a_proof_is_saved_or_typeset(tmp_path):
    refuted = certify(discretize.gradient_descent(3), CONVEX)
    for call in (lambda: refuted.save(tmp_path / "proof.json"), refuted.latex):
        with pytest.raises(ValueError, match="refuted"):
            call()


def test_the_command_exits_with_the_verdict(tmp_path):
    (tmp_path / "bad.json").write_text(VERSION_1.read_text().replace("0.9754513", "0.97"))
    good, bad = (
        subprocess.run([sys.executable, "-m", "lyapunov", "verify", path], capture_output=True, text=True)
        for path in (VERSION_1, tmp_path / "bad.json")
    )
    assert (good.returncode, bad.returncode) == (0, 1)
    assert good.stdout.startswith("certified: factor 0.9754513") and "does not follow" in bad.stderr


@pytest.mark.parametrize("name", FIGURES)
def test_version_1_gives_the_figures_that_it_gave_when_it_was_written(name, tmp_path):
    proof, figures = load(VERSION_1.with_name("version1") / f"{name}.json"), dict(FIGURES[name])
    words = {"x": xs if "x[k" in figures["energy"] else x, "k": k, "x_star": x_star, "w": sympy.IndexedBase("w")}
    words |= {"grad": grad, "gap": flows.gap, "dot": dot, "norm": norm}
    energy = sympy.parse_expr(figures.pop("energy").replace("x'", "speed"), words | {"speed": x.diff(flows.t)})
    assert {key: getattr(proof, key) for key in figures} == figures
    assert abs(on_a_line(proof.energy.expression) / on_a_line(energy) - 1) < 1e-12
    proof.save(tmp_path / "again.json")
    assert accepts(json.loads((tmp_path / "again.json").read_text()))
    assert repr(load(tmp_path / "again.json")) == repr(proof)


def on_a_line(energy):
    """Its value at one state, for a function that is not quadratic."""
    state = {x.diff(flows.t): 0.3, sympy.IndexedBase("w")[k]: 0.4, x: 1.7, x_star: 0.2} | {
        xs[k - j]: 1.1 + j * j / 3 for j in range(3)
    }
    rules = {grad: sympy.sinh, flows.gap: sympy.cosh, dot: sympy.Mul, norm: sympy.Abs}

    def value(node):
        if node in state or node.is_Number:
            return sympy.Float(state.get(node, node))
        return rules.get(node.func, node.func)(*map(value, node.args))

    return value(energy)


@pytest.mark.parametrize("name", REFERENCES)
def test_the_checker_and_the_kernel_agree_on_a_reference_and_on_edits_of_it(name, tmp_path):
    content = saved(name, tmp_path)
    assert accepts(content) and content["version"] == 2
    loaded, proof = load(tmp_path / "saved.json"), REFERENCES[name]()
    assert (loaded.exponent, loaded.smoothness) == (proof.exponent, proof.smoothness)
    assert loaded.equations.parameters == proof.equations.parameters
    for key in ("level", "floor", "ceiling", "lag"):
        assert getattr(loaded.proof, key) == getattr(proof.proof, key)

    parts = {
        key: content[key] for key in ("for all", "oracles", "flow", "method", "energy", "claims") if key in content
    }
    source, dice, verdicts = json.dumps(parts), random.Random(name), []
    numbers = list(re.finditer(r"(?<![\w\[])(?<!k[+-])(?<!\*\*)(?<!e-)\d", source))
    for found in dice.sample(numbers, min(8, len(numbers))):
        edited = json.loads(source[: found.start()] + str(int(found[0]) + 1) + source[found.end() :])
        data = resealed(content | edited)
        verdicts.append(loads(tmp_path, data))
        assert accepts(json.loads(data)) == verdicts[-1], source[found.start() - 40 : found.end() + 40]
    assert not all(verdicts)


@pytest.mark.parametrize(
    ("name", "old", "new", "reason"),
    [
        ("friction r/t", "3 <= r", "2.999999 <= r", "negative"),
        ("friction r/t", '"t0": "0"', '"t0": "-1"', "divide by zero"),
        ("friction r/t", '"t0": "0"', '"t0": "(t)"', "not defined"),
        ("friction r/t", "3 <= r < inf", "3 <= r < 3", "empty"),
        ("friction r/t", '"curvature": {', '"convexity": {', "does not list"),
        ("friction r/t", '"1*gap_f(p)"', '"2*gap_f(p)"', "not the one that"),
        ("friction r/t", '"L": "inf"', '"L": "1"', "not the one that"),
        ("friction r/t", '"oracle": "f"', '"oracle": "g"', "oracle"),
        ("friction r/t", '"q": "x"', '"q": null', "moving point"),
        ("friction r/t", '"x = x0"', '"x = 2*x0"', "does not follow"),
        ("friction r/t", '"rate": "0"', '"rate": "-1"', "nothing contracts"),
        ("friction r/t", '"matrix": ["1"]', '"matrix": ["-1"]', "semidefinite"),
        ("friction r/t", '"measure": ["(t**2)', '"measure": ["(t**2+1e-30*t**3)', "does not follow"),
        ("Nesterov, any q", "0 < q < 1", "0 < q < 1.000001", "narrow the ranges"),
        ("Nesterov, any q", "0 < q < 1", "0 <= q < 1", "bound anything"),
        ("Nesterov, any q", '"mu": "(q**2)"', '"mu": "(q**3)"', "not the one that"),
        ("descent", '"initial": ["1*norm(x0', '"initial": ["1*norm(x[k]', "not defined"),
        ("triple momentum, L = 4", '"lag": "', '"lag": "-', "lag must lie"),
    ],
)
def test_both_checkers_refuse_an_edited_theorem(tmp_path, name, old, new, reason):
    source = json.dumps(saved(name, tmp_path))
    assert old in source
    data = resealed(json.loads(source.replace(old, new)))
    assert not accepts(json.loads(data))
    with pytest.raises(InvalidProof, match=reason):
        load_bytes(tmp_path, data)


@pytest.mark.parametrize("name", [None, "descent"])
def test_a_file_without_its_inequalities_is_rejected(tmp_path, name):
    content = saved(name, tmp_path) if name else json.loads(VERSION_1.read_text())
    (content["oracles"]["f"] if name else content["class"])["inequalities"] = {}
    with pytest.raises(InvalidProof, match="does not list"):
        load_bytes(tmp_path, resealed(content))


def test_a_lag_needs_its_claim_about_the_start(tmp_path):
    content = saved("triple momentum, L = 4", tmp_path)
    del content["claims"]["outset"]
    assert not loads(tmp_path, resealed(content)) and not accepts(json.loads(resealed(content)))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"energy": ["(k**65)*gap_f(x[k])"]}, "degree above"),
        ({"energy": ["(k**40*k**40)*gap_f(x[k])"]}, "degree above"),
        ({"energy": [f"({'+'.join(['k'] * 501)})*gap_f(x[k])"]}, "more than 500 terms"),
        ({"energy": ["(k**k)*gap_f(x[k])"]}, "not a polynomial"),
        ({"energy": ["(k+)*gap_f(x[k])"]}, "not a polynomial"),
        ({"energy": ["(exit)*gap_f(x[k])"]}, "not defined"),
        ({"energy": ["(1)/(k-k)*gap_f(x[k])"]}, "divides by zero"),
        ({"energy": ["1*norm(turn_f(x[k]))**2"]}, "not defined"),
        ({"energy": ["1*gap_g(x[k])"]}, "not defined"),
        ({"energy": [f"(1)/(k**9+{i})*gap_f(x[k])" for i in range(1, 400)]}, "beyond the limit"),
        ({"for all": ["0 < a < 1", *(f"0 < {b} < ({a}**60)" for a, b in ("ab", "bc", "cd", "de"))]}, "testing signs"),
        ({"for all": [f"0 < a{i} < 1" for i in range(6)]}, "at most 5"),
        ({"points": [f"y{i} = {i}*x[k]" for i in range(61)]}, "at most 60"),
    ],
)
def test_a_formula_beyond_the_grammar_or_the_limits_is_refused(tmp_path, changes, reason):
    with pytest.raises(InvalidProof, match=reason):
        load_bytes(tmp_path, resealed(saved("descent", tmp_path) | changes))


def test_a_class_of_ones_own_and_an_odd_symbol_survive_a_file(tmp_path):
    odd = sympy.Symbol(ODD, positive=True)
    members = lyapunov.FunctionClass([dot(grad(p), p - x_star) - odd * norm(p - x_star) ** 2])
    certify(flows.gradient_flow(), members, rate=2 * odd, for_all={odd: (0, 1)}).save(tmp_path / "proof.json")
    assert str(load(tmp_path / "proof.json").rate) == "2*a1"
    assert accepts(json.loads((tmp_path / "proof.json").read_text()))
