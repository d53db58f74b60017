"""Keeping it running: the monitor's question, the container's settings, launchd and Windows."""

import json
import os
import plistlib
import re
import shlex
import shutil
import signal
import subprocess
import sys

from helpers import ROOT, SPAMNB, configure, eventually, run
from personalities import refuse
from providers import PASSWORD
from samples import ACCOUNTS
from synthetic import message

SPAM = message("spam", 500)


def check(*options):
    result = run("status", "--check", *options, status=(0, 2))
    assert result.out.count("\n") == 1
    assert result.out.startswith("CRITICAL" if result.returncode else "OK")
    return result.out


def run_after(prelude, *arguments):
    script = f"import sys; {prelude}; from spamnb.__main__ import main; main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_a_monitor_hears_of_each_account_that_is_not_being_sorted(boxes, home, start, db):
    assert "no account" in check()
    configure("nonsense")
    assert "key = value" in check()
    configure(ACCOUNTS)
    start("watch", "home")
    assert "work is not being watched" in check() and "OK" in check("--account", "home")
    assert run("remove", "home", "-y", status=1).err.endswith("stop it first\n")
    run("unit", "--install")
    assert "systemctl --user stop" in run("remove", "--everything", "-y", status=1).err

    (home / "work.db").write_bytes(b"damaged" * 999)
    boxes[1].put(SPAM)
    daemon = start("watch", "work")
    eventually(lambda: "work is held up" in check())
    os.replace(shutil.copy(db, "restored"), home / "work.db")
    eventually(lambda: check() == "OK: sorting home, work\n")

    daemon.process.send_signal(signal.SIGSTOP)
    [health] = home.glob("work.db.journals/*.health")
    os.utime(health, (1, 1))
    assert "work is stuck" in check()
    daemon.kill()
    assert "work is not being watched" in check()


def test_a_message_that_will_not_move_fails_the_check_until_it_is_gone(db, remote, start):
    provider, proxy = remote()
    start("watch", proxy.url)
    proxy.on_command = lambda link, line: (
        refuse(link, line, b"NO damaged") if b"UID MOVE 1 " in line else line
    )
    provider.add([SPAM])
    eventually(lambda: "cannot move mail to Junk" in check())
    provider.add([later := message("spam", 501)])
    eventually(lambda: provider.mail("Junk") == [later])
    assert "is held up" in check()
    provider.delete(SPAM)
    eventually(lambda: check().startswith("OK"))


def test_a_running_daemon_takes_up_a_new_account(boxes, start):
    run("setup", boxes[0].root, "--no-preview")
    start("watch")
    boxes[1].put(SPAM)
    said = run("setup", boxes[1].root, "--no-preview").out
    assert "It has: work is" in said and "Start sorting" not in said
    eventually(lambda: boxes[1].where(SPAM) == [".Junk"])


def test_beside_a_daemon_for_one_account_setup_gives_a_command_that_works(boxes, start):
    run("setup", boxes[0].root, "--no-preview")
    start("watch", "home")
    impatient = "from spamnb.cli import setup; setup._TAKE_UP_SECONDS = 1"
    said = run_after(impatient, "setup", boxes[1].root, "--no-preview").stdout
    start(*said.rpartition(": spamnb ")[2].split())
    eventually(lambda: check() == "OK: sorting home, work\n")


def test_the_containers_commands_set_up_sort_and_report(db, remote, home, start, monkeypatch):
    """No engine is needed: this runs what the Containerfile names, with its variables."""
    provider, proxy = remote()
    text = (ROOT / "Containerfile").read_text().replace("\\\n", "")
    said = dict(re.findall(r"(?m)^([A-Z]+) (.*)", text))
    for setting in shlex.split(said["ENV"].replace(said["VOLUME"], str(home))):
        monkeypatch.setenv(*setting.split("="))
    monkeypatch.setenv("PATH", f"{os.path.dirname(SPAMNB)}:{os.environ['PATH']}")
    monkeypatch.delenv("SPAMNB_PASSWORD")

    def health():
        return subprocess.run(json.loads(said["HEALTHCHECK"].partition("CMD")[2])).returncode

    (secret := home / "password").write_text(PASSWORD)
    advice = run("setup", proxy.url, "--password-file", secret, "--no-preview").out
    assert "start the container" in advice and "spamnb unit" not in advice
    secret.write_text("outdated")
    command = json.loads(said["ENTRYPOINT"]) + json.loads(said["CMD"])
    daemon = start(command=command, until="refused the login")
    # If it gave up, it would be restarted, and try that password until the account was locked.
    assert health() == 1 and daemon.process.poll() is None
    secret.write_text(PASSWORD)
    provider.add([SPAM])
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for("watching")
    assert health() == 0 and provider.mail("Junk") == [SPAM]


def test_what_the_containerfile_copies_builds_the_package(home):
    copies = re.findall(r"(?m)^COPY (.*) /(\S+)", (ROOT / "Containerfile").read_text())
    admitted = (ROOT / ".dockerignore").read_text().split()
    for sources, target in copies:
        for name in sources.split():
            assert f"!{name}" in admitted
            (home / target).mkdir(parents=True, exist_ok=True)
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, home / target, dirs_exist_ok=True)
            else:
                shutil.copy(ROOT / name, home / target)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
    subprocess.run(build, cwd=home / "src", check=True)


def test_on_macos_setup_writes_a_launchd_job_that_sorts(db, box, home, start, monkeypatch):
    (home / "launchctl").write_text(
        '#!/bin/sh\necho "$@" >> ~/asked\n[ "$1" != print ] || grep -q bootstrap ~/asked\n'
    )
    (home / "launchctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    as_macos = "import spamnb.cli.setup, spamnb.mailbox.maildir.backend; sys.platform = 'darwin'"
    setup = ["setup", box.root, "--no-preview", "--config", "my & config.toml", "--start"]
    for _ in range(2):
        assert "Library/Logs/spamnb.log" in run_after(as_macos, *setup).stdout
    path = home / "Library/LaunchAgents/spamnb.plist"
    asked = [line for line in (home / "asked").read_text().splitlines() if "print" not in line]
    domain = f"gui/{os.getuid()}"
    assert asked == [f"bootstrap {domain} {path}", f"kickstart -k {domain}/spamnb"]
    assert "differs" in run_after(as_macos, "setup", box.root, "--no-preview", "--unit").stderr

    job = plistlib.loads(path.read_bytes())
    box.put(SPAM)
    variables = job["EnvironmentVariables"] | {"HOME": str(home)}
    start(command=job["ProgramArguments"], env=variables, cwd="/").stop()
    assert box.where(SPAM) == [".Junk"]
    run_after(as_macos, "remove", "--everything", "--yes")
    assert not path.exists()
    path.write_bytes(plistlib.dumps({"Label": "spamnb", "ProgramArguments": ["spamnb", "watch"]}))
    assert "did not write" in run_after(as_macos, "remove", "--everything", "--yes").stdout
    assert path.exists()


def test_on_windows_one_line_says_what_to_do():
    for command in ("--help", "filter"):
        result = run_after("sys.modules['fcntl'] = None", command)
        assert result.returncode == 1 and re.fullmatch(r".*WSL.*container\n", result.stderr)
