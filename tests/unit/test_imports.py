"""The order of imports that docs/development.md describes."""

import ast
import subprocess
import sys

import pytest
from helpers import ROOT

# Each may import only from those before it.
ORDER = """errors limits places slicing labels tuning imapurl config text senders bayes store model
    classifier sources service delivery mailbox daemon server review web units setup evaluation
    cli""".split()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def modules(pattern="**/*.py"):
    found = [
        p for p in (ROOT / "spamnb").glob(pattern) if p.parent.name != "spamnb" or p.stem[0] != "_"
    ]
    assert found
    return found


def layer(path):
    return path.relative_to(ROOT / "spamnb").parts[0].removesuffix(".py")


def test_each_layer_imports_only_from_those_below_it():
    for path in modules():
        ours = {name.split(".")[1] for name in imports(path) if name.startswith("spamnb.")}
        allowed = {*ORDER[: ORDER.index(layer(path)) + 1], "__version__"}
        assert ours <= allowed, path


def test_only_the_model_touches_its_store():
    """The journal shares the SQLite plumbing, and anyone may name an Entry."""
    for path in modules():
        if layer(path) not in ("model", "store"):
            stores = ("spamnb.store.sqlite", "spamnb.store.redis", "spamnb.store.open_store")
            assert not [name for name in imports(path) if name.startswith(stores)], path
            assert ".store" not in path.read_text() and "open_store" not in path.read_text(), path


def test_the_policy_imports_only_types():
    ours = {n.rpartition(".")[0] for n in imports(ROOT / "spamnb/daemon/policy.py") if "." in n}
    types = {"spamnb.daemon.records", "spamnb.labels", "spamnb.mailbox", "spamnb.mailbox.roles"}
    assert ours <= types | {"collections.abc", "typing"}


def test_the_daemon_knows_maildirs_only_to_open_one_and_to_migrate_old_journals():
    knowing = {p.name for p in modules("daemon/*.py") if any(".maildir" in n for n in imports(p))}
    assert knowing == {"accounts.py", "schema.py"}


@pytest.mark.parametrize("heavy", ["click", "scipy", "watchdog"])
def test_the_pipe_filter_stays_light(heavy):
    script = f"import sys, spamnb.delivery.pipe, spamnb.model.model; exit({heavy!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
