"""Saving, loading and typesetting proofs."""

import json
import os
import re
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest
import sympy

import discretize
import flows
import lyapunov
from discretize import k, schemes, xs
from flows import dot, grad, norm, x, x_star
from lyapunov import InvalidProof, StronglyConvex, certify, load, p
from lyapunov.proofs import files

VERSION_1 = Path(__file__).with_name("example20_v1.json")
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


def test_a_loaded_proof_says_what_the_saved_one_said(proofs, tmp_path):
    for proof in proofs:
        proof.save(tmp_path / "proof.json")
        loaded = load(tmp_path / "proof.json")
        for name in ("status", "factor", "rate", "constant", "lower_bound", "smoothness"):
            assert getattr(loaded, name) == getattr(proof, name)
        assert loaded.energy.expression == proof.energy.expression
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
    content["class"]["inequalities"]["bound"]["terms"] += ["1*gap(x_star)", "1*norm(grad(x_star))**2"]
    with pytest.raises(InvalidProof, match="not defined"):
        load_bytes(tmp_path, resealed(content))


def test_a_step_that_cannot_be_taken_proves_nothing(tmp_path):
    """On this class z1 exists only if x is the minimiser, so a method that stands still "contracts" on every run."""
    certify(discretize.gradient_descent(1), StronglyConvex(1, 1)).save(tmp_path / "proof.json")
    content = json.loads((tmp_path / "proof.json").read_text())
    content["method"]["update"] = ["x[k] <- x[k] + grad(z1) - grad(z2)"]
    content["method"]["points"] = ["z1 = x[k] + grad(z1)", "z2 = x[k] + 2*grad(z1) - grad(z2)"]
    content |= {"energy": {"terms": ["1*norm(x[k] - x_star)**2"], "points": []}, "points": []}
    del content["claims"]["ceiling"]
    content["claims"]["floor"] |= {"floor": "1", "uses": []}
    uses = [{"weight": "10", "inequality": "curvature", "p": "z1", "q": other} for other in ("z2", "x_star")]
    content["claims"]["decrease"] |= {"factor": "0.5", "uses": uses}
    with pytest.raises(InvalidProof, match="no unique solution"):
        load_bytes(tmp_path, resealed(content))


def test_each_altered_number_is_rejected(tmp_path):
    certify(discretize.heavy_ball(1, 0.5), CONVEX).save(tmp_path / "good.json")
    text = (tmp_path / "good.json").read_text()
    ends = [found.end() for found in re.finditer(r"\d+", text)]
    assert len(ends) > 100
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
        ('"x[k-1] = x0"', '"x[k-1] = 0"', "does not list"),
        ('"ceiling": "', '"ceiling": "-', "ceiling claim does not follow"),
        ('"points": [],\n  "at rest"', '"points": ["z1 = x[k] + 2*grad(z1)"], "at rest"', "not given by"),
        ('"version": 1', '"version": 2', "version 2"),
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


def test_any_field_of_the_wrong_type_is_rejected_with_a_reason(tmp_path):
    content = json.loads(VERSION_1.read_text())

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
        (lambda text: text + " " * files.MAX_BYTES, "larger than"),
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


def test_latex_holds_the_numbers_and_keeps_text_as_text(proofs):
    source = load(VERSION_1).latex(standalone=False)
    assert r"V_{k+1} \le 0.9754513\,V_k" in source and r"\frac{11}{120}\,\nabla f(x_{k})" in source
    assert "documentclass" not in source
    assert r"\input" not in proofs[-1].latex() and r"50\% of \$x\_1\$" in proofs[-1].latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(proofs, tmp_path):
    others = "".join(proof.latex(standalone=False) for proof in proofs[1:])
    (tmp_path / "proof.tex").write_text(proofs[0].latex().replace(r"\end{document}", others + r"\end{document}"))
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "proof.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout
