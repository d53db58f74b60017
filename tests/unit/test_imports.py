"""The order of imports that docs/development.md describes, and other rules of the layout."""

import ast
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT

# Each may import only from those before it.
ORDER = """errors limits paths slicing labels tuning imapurl config text senders reading bayes store
    model classifier sources service delivery mailbox journal review daemon server web evaluation
    cli""".split()
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "spamnb").rglob("*.py")
}


@cache
def nodes(module):
    return list(ast.walk(ast.parse(PATHS[module].read_text())))


def imports(module):
    """Return the modules that it imports, also inside functions and for type checking."""
    found = set()
    for node in nodes(module):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in PATHS else node.module for name in names}
        elif isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
    return found


def ours(module):
    return imports(module) & PATHS.keys()


def package(module):
    return module.split(".")[1] if "." in module else ""


def modules_of(*packages):
    found = [module for module in PATHS if package(module) in packages]
    assert found
    return found


def test_no_circle_of_imports_remains():
    order = list(TopologicalSorter({module: ours(module) for module in PATHS}).static_order())
    assert len(order) == len(PATHS) > 100


def test_each_package_imports_only_from_those_before_it():
    assert set(map(package, PATHS)) == {*ORDER, "", "__main__"}
    for module in modules_of(*ORDER):
        allowed = {"", *ORDER[: ORDER.index(package(module)) + 1]}
        assert set(map(package, ours(module))) <= allowed, module


def test_only_the_commands_import_the_daemon():
    knowing = {package(m) for m in PATHS if "daemon" in map(package, ours(m))}
    assert knowing == {"daemon", "cli"}


def test_only_the_model_touches_its_store():
    for module in modules_of(*set(ORDER) - {"model", "store"}):
        assert "spamnb.store.opening" not in ours(module), module
        assert not [n for n in nodes(module) if isinstance(n, ast.Attribute) and n.attr == "store"]


def test_only_a_transaction_commits():
    calling = {
        module
        for module in modules_of("model")
        for node in nodes(module)
        if isinstance(node, ast.Attribute) and node.attr in ("commit", "writing")
    }
    assert calling == {"spamnb.model.transaction"}


@pytest.mark.parametrize("module", ["spamnb.daemon.changes", "spamnb.daemon.policy"])
def test_the_policy_does_no_io(module):
    doers = {"spamnb.journal.journal", "spamnb.daemon.account", "spamnb.model.model"}
    assert not imports(module) & {*doers, "os", "time", "logging"}


def test_the_daemon_knows_no_kind_of_mailbox():
    for module in modules_of("daemon"):
        assert not [name for name in ours(module) if ".maildir" in name or ".imap." in name], module


def test_no_class_name_is_used_twice():
    classes = {(m, node.name) for m in PATHS for node in nodes(m) if isinstance(node, ast.ClassDef)}
    names = Counter(name.lstrip("_") for _, name in classes)
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("heavy", ["click", "scipy", "watchdog"])
def test_the_pipe_filter_stays_light(heavy):
    script = f"import sys, spamnb.delivery.pipe, spamnb.model.model; exit({heavy!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
