"""What keeps the owner's `watch` running: systemd, or on macOS launchd."""

import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

from spamnb.errors import ConfigError, SpamnbError
from spamnb.service import systemd, units
from spamnb.service.files import replace_file

_LABEL = "spamnb"
_AS_MODULE = ["-P", "-m", "spamnb"]
# launchd passes on none of the shell's, and a password_command needs its PATH.
_VARIABLES = ("PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME")


class Systemd:
    """A user unit."""

    noun = "systemd service"
    start_command = units.start_command(units.USER_UNIT)
    stop_command = "systemctl --user stop spamnb"
    follow_command = "journalctl --user -u spamnb -f"

    def install_command(self, account: str) -> str:
        return "spamnb unit --install"

    def files(self) -> list[str]:
        """List the unit, and the link that enables it."""
        unit = Path(units.destination(units.USER_UNIT))
        return [str(unit), str(unit.parent / "default.target.wants" / unit.name)]

    def is_ours(self) -> bool:
        """Say whether there is a unit, and spamnb wrote it."""
        return units.is_rendered(units.USER_UNIT)

    def install(self, config_path: str | None) -> str:
        """Write the unit for all of the config's accounts, and return its path."""
        paths = {"config": config_path} if config_path else {}
        text = units.render(units.USER_UNIT, [], ["all"], paths)
        return units.install(units.USER_UNIT, text, force=False)

    def start(self) -> None:
        for words in (["daemon-reload"], ["enable", "spamnb"], ["restart", "spamnb"]):
            _run("systemctl", "--user", *words)


class Launchd:
    """A launch agent, which runs while its owner is logged in."""

    noun = "launchd job"

    def __init__(self) -> None:
        self._path = os.path.expanduser(f"~/Library/LaunchAgents/{_LABEL}.plist")
        self._log = os.path.expanduser("~/Library/Logs/spamnb.log")
        self._domain = f"gui/{os.getuid()}"
        self._job = f"{self._domain}/{_LABEL}"
        self.start_command = f"launchctl bootstrap {self._domain} {shlex.quote(self._path)}"
        self.stop_command = f"launchctl bootout {self._job}"
        self.follow_command = f"tail -f {shlex.quote(self._log)}"

    def install_command(self, account: str) -> str:
        return f"spamnb setup {shlex.quote(account)} --start"

    def files(self) -> list[str]:
        return [self._path, self._log]

    def is_ours(self) -> bool:
        """Say whether there is a job, and spamnb wrote it."""
        command = self._installed_command()
        return isinstance(command, list) and command[1:4] == _AS_MODULE

    def install(self, config_path: str | None) -> str:
        """Write the job, and return its path. One that runs the same command is kept as it is."""
        options = ["--config", os.path.abspath(config_path)] if config_path else []
        command = [sys.executable, *_AS_MODULE, *options, "watch"]
        if os.path.exists(self._path):
            if self._installed_command() != command:
                raise ConfigError(
                    f"{self._path} exists and differs, so it is kept. To replace it, "
                    f"run {self.stop_command}, delete it, and run this again"
                )
            return self._path
        variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
        job = {
            "Label": _LABEL,
            "ProgramArguments": command,
            "EnvironmentVariables": variables | {systemd.SUPERVISED: "1"},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": 30,
            "Umask": 0o077,
            "StandardErrorPath": self._log,
        }
        os.makedirs(os.path.dirname(self._log), exist_ok=True)
        replace_file(self._path, plistlib.dumps(job), 0o644)
        return self._path

    def start(self) -> None:
        try:
            _run("launchctl", "print", self._job, is_quiet=True)
        except SpamnbError:  # it is not loaded
            _run("launchctl", "bootstrap", self._domain, self._path)
        else:
            _run("launchctl", "kickstart", "-k", self._job)

    def _installed_command(self) -> object:
        try:
            return plistlib.loads(Path(self._path).read_bytes())["ProgramArguments"]
        except Exception:  # the parser fails in many ways
            return None


def of_this_system() -> Systemd | Launchd:
    return Launchd() if sys.platform == "darwin" else Systemd()


def _run(*command: str, is_quiet: bool = False) -> None:
    try:
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=is_quiet)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SpamnbError(
            f"the account is saved, but {' '.join(command[:3])} failed; run: spamnb watch"
        ) from error
