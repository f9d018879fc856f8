"""The code of the README, the docs and the examples runs, and what they point to exists."""

import re
import runpy
from pathlib import Path

import pytest

import discretize
import flows
import lyapunov

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [path for path in sorted((ROOT / "examples").glob("*.py")) if not path.name.startswith("test_")]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_page_runs_and_its_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    assert [link for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text) if not (page.parent / link).exists()] == []
    exec(compile("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), page.name, "exec"), {})


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_draws_the_figure_that_the_docs_show(example, tmp_path, capsys):
    runpy.run_path(str(example))["main"](tmp_path)
    figures = [path.name for path in tmp_path.glob("*.png")]
    assert figures and all((ROOT / "docs" / "figures" / name).exists() for name in figures)
    if example.stem == "demo":
        assert "momentum = 0.8" in capsys.readouterr().out
        assert lyapunov.load(tmp_path / "demo_proof.json").factor <= 0.97546


@pytest.mark.parametrize("package", [flows, discretize, lyapunov])
def test_every_public_name_loads_and_is_in_the_api_page(package):
    api = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert all(getattr(package, name) is not None for name in package.__all__)
    assert [name for name in package.__all__ if not re.search(rf"`(\w+\.)?{name}\b", api)] == []
