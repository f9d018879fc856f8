"""The source keeps its shape: imports run one way, folders stay small, and parameters have real types."""

import ast
import importlib.util
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

ROOT = Path(__file__).parents[2]
PACKAGES = ["flows", "discretize", "lyapunov"]  # each may import those before it
SYMBOLIC = re.compile(
    r"flows(\.flow|\.catalogue|\.language(\..+)?)?"
    r"|discretize\.(schemes|analysis)(\..+)?"
    r"|lyapunov(\.proofs(\..+)?)?"
)
HEAVY = {"jax", "matplotlib", "diffrax", "equinox", "lineax", "optax", "optimistix"}  # the last five import JAX

PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
}
TREES = {module: ast.parse(path.read_text(encoding="utf-8")) for module, path in PATHS.items()}
# A package loads a public name on first use, so to import the name is to import the module that defines it.
HOMES = {module: module for module in PATHS} | {
    f"{package}.{alias.name}": f"{package}.{node.module or alias.name}"
    for package in PACKAGES
    for node in ast.parse((ROOT / package / "__init__.pyi").read_text(encoding="utf-8")).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}


def is_for_type_checkers(node):
    return isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")


def nodes_run_on_import(node):
    yield node
    if not isinstance(node, ast.FunctionDef):
        for child in node.orelse if is_for_type_checkers(node) else ast.iter_child_nodes(node):
            yield from nodes_run_on_import(child)


def modules_named(module, nodes):
    """The full names of the modules that the import statements among `nodes` of `module` ask for."""
    package = module if PATHS[module].name == "__init__.py" else module.rpartition(".")[0]
    named = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            named |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            named |= {HOMES.get(f"{source}.{alias.name}", source) for alias in node.names}
    return named


ON_IMPORT = {module: modules_named(module, nodes_run_on_import(tree)) for module, tree in TREES.items()}
ANYWHERE = {module: modules_named(module, ast.walk(tree)) for module, tree in TREES.items()}


def top(module):
    return module.partition(".")[0]


def assert_none(offenders):
    assert not offenders, "\n" + "\n".join(offenders)


def test_imports_run_one_way():
    assert_none(
        [
            f"{module} imports {name}"
            for module, names in ANYWHERE.items()
            for name in sorted(names)
            if top(name) in PACKAGES[PACKAGES.index(top(module)) + 1 :]
        ]
    )


def test_no_modules_import_each_other_in_a_cycle():
    modules = np.array(list(ANYWHERE))
    edges = np.array([[name in ANYWHERE[module] for name in modules] for module in modules])
    _, labels = connected_components(edges, connection="strong")
    cycles = [set(modules[labels == label].tolist()) for label, size in Counter(labels).items() if size > 1]
    assert_none(
        [
            f"cycle {number}: {module} imports {', '.join(sorted(ANYWHERE[module] & cycle))}"
            for number, cycle in enumerate(cycles, 1)
            for module in sorted(cycle)
        ]
    )


def chain_to_a_heavy_library(start):
    """The shortest chain of imports by which loading `start` loads JAX or matplotlib, or None."""
    chains, seen = [[start]], {start}
    for chain in chains:
        module = chain[-1]
        if top(module) in HEAVY:
            return chain
        parent = module.rpartition(".")[0] or module
        for name in sorted((ON_IMPORT.get(module, set()) | {parent}) - seen):
            seen.add(name)
            chains.append([*chain, name])
    return None


def test_the_symbolic_side_loads_neither_jax_nor_matplotlib():
    assert chain_to_a_heavy_library("flows.integration.simulation")
    symbolic = [name for name, path in PATHS.items() if SYMBOLIC.fullmatch(name) or path.parent == ROOT / "discretize"]
    assert_none([" -> ".join(chain) for chain in map(chain_to_a_heavy_library, symbolic) if chain])


def test_the_xla_workarounds_import_nothing_else_of_ours():
    workarounds = [module for module in PATHS if module.startswith("flows._xla")]
    assert workarounds
    assert_none(
        [
            f"{module} imports {name}"
            for module in workarounds
            for name in sorted(ANYWHERE[module])
            if top(name) in PACKAGES and name not in workarounds
        ]
    )


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="only a clone knows which files are tracked")
def test_no_folder_has_more_than_15_entries():
    listing = subprocess.run(["git", "ls-files"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    files = [Path(line) for line in listing.splitlines()]
    entries = {entry for file in files for entry in [file, *file.parents[:-1]]}
    sizes = Counter(entry.parent for entry in entries)
    assert_none([f"{folder} has {size} entries" for folder, size in sorted(sizes.items()) if size > 15])


def test_at_most_one_annotated_parameter_in_20_mentions_any():
    annotations = [
        (module, ast.unparse(node.annotation))
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.arg) and node.annotation
    ]
    vague = Counter(module for module, annotation in annotations if re.search(r"\bAny\b", annotation))
    lines = [f"{module}: {count}" for module, count in vague.most_common()]
    assert vague.total() <= len(annotations) / 20, "\n".join([f"{vague.total()} of {len(annotations)}", *lines])
