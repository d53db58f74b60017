"""The systemd units, as systemd-analyze judges them."""

import os
import subprocess

from helpers import program, recipe, run

from spamnb.service import units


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


def test_the_mbsync_timer_verifies(home):
    program("mbsync")
    for name in ("mbsync.service", "mbsync.timer"):
        (home / name).write_text(recipe(f"~/.config/systemd/user/{name}"))
    verify = [program("systemd-analyze"), "--user", "verify", "--recursive-errors=no"]
    environment = os.environ | {"XDG_RUNTIME_DIR": str(home)}
    subprocess.run([*verify, "./mbsync.service", "./mbsync.timer"], check=True, env=environment)
