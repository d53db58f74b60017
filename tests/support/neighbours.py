"""Real servers, started on loopback for one test."""

import compileall
import copy
import grp
import imaplib
import os
import pwd
import shlex
import shutil
import signal
import smtplib
import socket
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from helpers import ROOT, SPAMNB, Mailbox, eventually, lacking, program, recipe

# Neither Dovecot nor Exim will deliver as root.
OWNER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())


_ports_given = set()  # the kernel may offer one again before its server has bound it


def free_port():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def accepts(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True


def give_away(path):
    for each in (path, *path.rglob("*")):
        os.chown(each, OWNER.pw_uid, OWNER.pw_gid, follow_symlinks=False)


@contextmanager
def open_folder():
    """Short enough for a socket's path, and open to a server's own user."""
    with tempfile.TemporaryDirectory(
        prefix="spamnb", dir="/tmp", ignore_cleanup_errors=True
    ) as name:
        os.chmod(name, 0o755)
        yield Path(name)


def client_for_owner(folder, *, with_libraries=False):
    """Return a `spamnb` for OWNER, who may not be able to read root's Python.

    The clients of `serve` need no libraries.
    """
    if os.geteuid():
        return SPAMNB
    python = Path("/usr/bin/python{}.{}".format(*sys.version_info))
    if not python.exists():
        lacking(f"needs {python}, which every user can run")
    if with_libraries:
        unused = shutil.ignore_patterns(
            "scipy*", "sklearn", "matplotlib", "mypy*", "playwright", "tests"
        )
        shutil.copytree(sysconfig.get_path("platlib"), folder / "lib", ignore=unused)
    shutil.copytree(ROOT / "spamnb", folder / "lib/spamnb", dirs_exist_ok=True)
    for part in ("lib/spamnb", "lib/spamnb/delivery"):
        compileall.compile_dir(folder / part, maxlevels=0, quiet=1)
    (script := folder / "spamnb").write_text(
        f"#!{python}\nimport re, sys\nsys.path[0] = '{folder}/lib'\n"  # pip's script imports re too
        "from spamnb.__main__ import main\nmain()\n"
    )
    script.chmod(0o755)
    return script


@contextmanager
def serving(command, port, stop=signal.SIGTERM):
    # In a session of its own, as Cyrus signals its whole process group when it stops.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            eventually(lambda: accepts(port) or process.poll() is not None)
            assert process.poll() is None
            yield process
        finally:
            process.send_signal(stop)


class Redis:
    def __init__(self, folder, options):
        self.port, self.folder, self._options = free_port(), folder, options
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [
                *(program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)),
                *("--dir", self.folder, "--unixsocket", self.folder / "socket", "--save", ""),
                *("--appendonly", "yes", "--repl-diskless-sync-delay", "0", *self._options),
            ],
            stdout=subprocess.DEVNULL,
        )
        eventually(lambda: accepts(self.port) and "LOADING" not in self.ask("ping"))

    def ask(self, *words):
        command = [program("redis-cli"), "-s", self.folder / "socket", *words]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def redis_server(*options):
    with open_folder() as folder:
        server = Redis(folder, options)
        try:
            yield server
        finally:
            server.kill()


class Dovecot:
    def __init__(self, folder, layout, homes=""):
        """With `homes` as "/%u", each virtual user has mail of their own."""
        self.folder, self.port, self.home = folder, free_port(), folder / "home"
        self.user = "you"
        self.box, self.layout = Mailbox(self.home / "Maildir"), layout
        give_away(self.home)
        user, group = OWNER.pw_name, grp.getgrgid(OWNER.pw_gid).gr_name
        unprivileged = (
            f"default_internal_user = {user}\ndefault_internal_group = {group}\n"
            f"default_login_user = {user}"
        )
        self.config = f"""
            base_dir = {folder}/run
            state_dir = {folder}/state
            log_path = {folder}/log
            protocols = imap lmtp
            listen = 127.0.0.1
            ssl = no
            first_valid_uid = 1
            postmaster_address = postmaster@home.example
            mail_location = maildir:~/Maildir{layout}
            {unprivileged if os.geteuid() else ""}
            passdb {{
              driver = static
              args = password=test
            }}
            userdb {{
              driver = static
              args = uid={user} gid={group} home={self.home}{homes}
            }}
            service anvil {{
              chroot =
            }}
            service imap-login {{
              chroot =
              inet_listener imap {{
                port = {self.port}
              }}
            }}
        """

    @contextmanager
    def running(self, extra=""):
        (self.folder / "dovecot.conf").write_text(f"{self.config}\n{extra}")
        with serving([program("dovecot"), "-F", "-c", self.folder / "dovecot.conf"], self.port):
            yield

    def of(self, user):
        """Return the same server, as another user sees it."""
        other = copy.copy(self)
        other.user = user
        return other

    def deliver(self, raw):
        to = self.user if "@" in self.user else f"{self.user}@home.example"
        with smtplib.LMTP(str(self.folder / "run/lmtp"), local_hostname="localhost") as lmtp:
            lmtp.sendmail("sender@else.example", to, raw.replace(b"\n", b"\r\n"))

    def client(self):
        imap = imaplib.IMAP4("127.0.0.1", self.port, timeout=30)
        imap.login(self.user, "test")
        return imap

    def fetch_all(self, folder):
        with self.client() as imap:
            status, [count] = imap.select(folder, readonly=True)
            assert status == "OK"
            parts = imap.fetch("1:*", "(FLAGS BODY.PEEK[])")[1] if int(count) else []
            return [(p[0], p[1].replace(b"\r\n", b"\n")) for p in parts if isinstance(p, tuple)]


@contextmanager
def sieve_site(folder, filing=None, more_config=""):
    """Follow the Dovecot recipe of docs/setups.md, with /etc, /run and /var/lib in `folder`.

    Yield Dovecot, and the arguments of the `serve` that it expects. `filing` replaces filter.sieve.
    """
    dovecot, scripts = Dovecot(folder, "", homes="/%u"), folder / "sieve"
    (folder / "sockets").mkdir()
    os.chown(folder / "sockets", -1, OWNER.pw_gid)  # in place of SocketGroup=
    os.chmod(folder / "sockets", 0o2755)
    fitted = {
        "/etc/dovecot/sieve": scripts,
        "/run/spamnb.sock": (path := folder / "sockets/spamnb.sock"),
        "/var/lib/spamnb": folder,
        "/usr/bin/spamc": program("spamc"),
        "/usr/local/bin/spamnb": client_for_owner(folder),
        "sievec": f"{program('sievec')} -c {folder}/dovecot.conf",
    }
    scripts.mkdir()
    for name in ("filter.sieve", "tell.sieve"):
        (scripts / name).write_text(recipe(f"/etc/dovecot/sieve/{name}", fitted))
    if filing:
        (scripts / "filter.sieve").write_text(filing)
    [setting] = shlex.split(recipe("/etc/spamnb/serve.env", fitted), comments=True)
    options = setting.removeprefix("SPAMNB_OPTIONS=").split()
    with dovecot.running(recipe("/etc/dovecot/conf.d", fitted) + more_config):
        subprocess.run(["sh", "-ec", recipe("Dovecot: as root", fitted)], check=True)
        yield dovecot, ["serve", *options, "--socket", path, "--socket-mode", "660"]


def transfer(dovecot, raw, source, target, verb="MOVE"):
    wanted = raw.split(b"Message-ID: ")[1].split()[0].decode()
    with dovecot.client() as imap:
        imap.select(source)
        [uid] = imap.uid("SEARCH", "HEADER", "Message-ID", f'"{wanted}"')[1]
        assert uid and imap.uid(verb, uid, target)[0] == "OK"
        if verb == "COPY":
            imap.uid("STORE", uid, "+FLAGS", r"(\Deleted)")
            imap.expunge()


def holds(dovecot, folder, mails):
    fetched = [raw for _, raw in dovecot.fetch_all(folder)]
    return len(fetched) == len(mails) and all(
        sum(f.endswith(m) for f in fetched) == 1 for m in mails
    )
