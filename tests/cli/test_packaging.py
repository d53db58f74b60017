"""The wheel, and the unit that `unit --install` writes."""

import re
import subprocess
import sys
import zipfile

from helpers import ROOT, run

from spamnb.service import units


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
