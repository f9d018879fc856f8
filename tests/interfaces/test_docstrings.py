"""`help()` on a public name is enough to use it, and every example in a docstring runs."""

import doctest
import importlib
import inspect
import re
from enum import Enum
from functools import cached_property
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ["flows", "discretize", "lyapunov"]
NAMESPACES = [*PACKAGES, "flows.metrics", "flows.problems", "discretize.schemes", "discretize.quasi_newton"]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


def is_ours(thing):
    return thing.__module__.partition(".")[0] in PACKAGES


def functions_and_classes(namespace):
    module = importlib.import_module(namespace)
    things = {f"{namespace}.{name}": getattr(module, name) for name in module.__all__}
    return {name: thing for name, thing in things.items() if inspect.isclass(thing) or inspect.isroutine(thing)}


def public_members(cls):
    """The methods and properties that the library defines on `cls`, but for the hooks that JAX or SymPy call."""
    ours = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    hooks = {name for base in cls.__mro__ if not is_ours(base) for name in vars(base)}
    for name in sorted(ours - hooks - {"tree_flatten", "tree_unflatten"}):
        member = inspect.getattr_static(cls, name)
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property | cached_property)):
            yield name, getattr(cls, name)


def parameters(thing):
    """The names of the arguments, leaving out those of an enum or of a constructor that another library defines."""
    if inspect.isclass(thing):
        builders = [base for base in thing.__mro__ if {"__init__", "__new__"} & set(vars(base)) and is_ours(base)]
        if not builders or issubclass(thing, Enum):
            return []
        thing = vars(builders[0]).get("__init__") or builders[0].__new__
        return [name for name in list(inspect.signature(thing).parameters)[1:] if not name.startswith("_")]
    if not callable(thing):
        return []
    return [name for name in inspect.signature(thing).parameters if name != "self" and not name.startswith("_")]


def written_docstring(cls):
    """A class's own docstring. A dataclass without one is given its signature, which does not count."""
    text = vars(cls).get("__doc__") or ""
    return "" if text.startswith(f"{cls.__name__}(") else text


def faults_of(name, thing, text):
    if not text:
        return [f"{name} has no docstring"]
    prose = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith((">>>", "...")))
    unnamed = [parameter for parameter in parameters(thing) if not re.search(rf"\b{parameter}\b", prose)]
    return [f"{name} does not name {', '.join(unnamed)}"] if unnamed else []


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_each_public_docstring_names_every_parameter(namespace):
    faults = []
    for name, thing in functions_and_classes(namespace).items():
        if inspect.isclass(thing):
            faults += faults_of(name, thing, written_docstring(thing))
            for member_name, member in public_members(thing):
                faults += faults_of(f"{name}.{member_name}", member, inspect.getdoc(member))
        else:
            faults += faults_of(name, thing, thing.__doc__)
    assert not faults, "\n" + "\n".join(sorted(set(faults)))


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_every_public_function_and_class_has_an_example(namespace):
    bare = [name for name, thing in functions_and_classes(namespace).items() if ">>>" not in (thing.__doc__ or "")]
    assert not bare, "no example in:\n" + "\n".join(bare)


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_the_examples_give_what_they_show(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for examples in doctest.DocTestFinder().find(importlib.import_module(module)):
        runner.run(examples, out=report.append)
    assert runner.tries, "doctest finds none of this module's examples"
    assert not runner.failures, "\n" + "".join(report)
