import os
import re
import subprocess
import sys
import zipfile

from helpers import ROOT, program, recipe, run

import spamnb
from spamnb.service import units


def test_the_public_names_are_the_documented_ones():
    page = (ROOT / "docs/python.md").read_text()
    assert all(getattr(spamnb, name).__name__ in page for name in spamnb.__all__)


def test_the_units_verify_and_the_system_ones_are_confined(home):
    analyze = program("systemd-analyze")
    for name in units.NAMES:
        (home / name).write_text(run("unit", name).out)
    environment = os.environ | {"XDG_RUNTIME_DIR": str(home)}
    for name in units.NAMES:
        scope = ["--user"] * (name == units.USER_UNIT)
        verify = [analyze, *scope, "verify", "--man=no", "--recursive-errors=no", f"./{name}"]
        subprocess.run(verify, check=True, env=environment)
    for name in ("spamnb@.service", "spamnb-serve.service"):
        subprocess.run(
            [analyze, "security", "--offline=true", "--threshold=20", f"./{name}"], check=True
        )


def test_the_user_unit_installs_with_this_copy_and_the_users_paths(home):
    run("unit", "--install", "--maildir", "My 100% Mail")
    text = (home / ".config/systemd/user/spamnb.service").read_text()
    assert re.search(
        rf'ExecStart=.*{re.escape(sys.executable)}.* watch "{home}/My 100%% Mail"\n', text
    )


def test_a_wheel_holds_the_whole_package_the_units_and_the_man_page(home):
    """The other tests import from the checkout, so they would not miss a file."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home]
    subprocess.run(build, cwd=ROOT, check=True)
    [wheel] = home.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {f"spamnb/systemd/{name}" for name in units.NAMES} <= set(names)
    source = [p for p in (ROOT / "spamnb").rglob("*") if p.is_file() and p.suffix != ".pyc"]
    assert source and {str(path.relative_to(ROOT)) for path in source} <= set(names)
    assert any(name.endswith("licenses/LICENSE") for name in names)
    assert any(name.endswith("man1/spamnb.1") for name in names)


def test_the_mbsync_timer_verifies(home):
    program("mbsync")
    for name in ("mbsync.service", "mbsync.timer"):
        (home / name).write_text(recipe(f"~/.config/systemd/user/{name}"))
    verify = [program("systemd-analyze"), "--user", "verify", "--recursive-errors=no"]
    environment = os.environ | {"XDG_RUNTIME_DIR": str(home)}
    subprocess.run([*verify, "./mbsync.service", "./mbsync.timer"], check=True, env=environment)
