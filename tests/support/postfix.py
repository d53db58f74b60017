"""Postfix and spamass-milter on loopback, set up by docs/postfix.md. All mail ends in Dovecot."""

import grp
import os
import shlex
import smtplib
from contextlib import contextmanager

import pytest
from helpers import ROOT, lacking, recipe
from neighbours import OWNER, free_port, serving

UNPACKED = ROOT / ".venv/postfix"
OUTSIDE, INSIDE = "127.0.0.2", "127.0.0.1"  # of mynetworks
_DAEMONS = """
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""
_QUEUES = "active bounce corrupt defer deferred flush hold incoming private public saved trace"


class Postfix:
    def __init__(self, folder):
        """`folder` is that of a `sieve_site`."""
        if not (UNPACKED / "usr/sbin/spamass-milter").exists():
            lacking("needs Postfix and spamass-milter, which .ci/run fetches")
        if os.geteuid():
            pytest.skip("only root can start Postfix")
        self.folder, self.port, self.milter_port = folder / "postfix", free_port(), free_port()
        self._dovecot = folder / "run"
        libraries = [UNPACKED / "usr/lib/postfix", *UNPACKED.glob("usr/lib/*-linux-*")]
        self._libraries = "LD_LIBRARY_PATH=" + ":".join(map(str, libraries))
        self._fitted = {
            "/run/spamnb.sock": folder / "sockets/spamnb.sock",
            "/etc/postfix": self.folder,
            "spamass-milter:vmail": f"{OWNER.pw_name}:{grp.getgrgid(OWNER.pw_gid).gr_name}",
            "8892": self.milter_port,
        }
        for name in ("data", *(f"queue/{queue}" for queue in _QUEUES.split())):
            (self.folder / name).mkdir(parents=True)
            os.chown(self.folder / name, 1, 1)  # the user and group called daemon
        (self.folder / "queue/pid").mkdir()

    def _recipe(self, title):
        return recipe(title, self._fitted, page="postfix")

    def milter(self):
        lines = shlex.split(self._recipe("/etc/default/spamass-milter"), comments=True)
        settings = dict(line.split("=", 1) for line in lines)
        command = UNPACKED / "usr/sbin/spamass-milter", "-p", settings["SOCKET"]
        options = settings["OPTIONS"].split()
        return serving(["env", self._libraries, *command, *options], self.milter_port, stop=9)

    @contextmanager
    def running(self, *, defers=False):
        lmtp = f"lmtp:unix:{self._dovecot}/lmtp"
        main = f"""
            compatibility_level = 3.6
            queue_directory = {self.folder}/queue
            data_directory = {self.folder}/data
            daemon_directory = {UNPACKED}/usr/lib/postfix/sbin
            shlib_directory = {UNPACKED}/usr/lib/postfix
            meta_directory = {self.folder}
            import_environment = MAIL_CONFIG {self._libraries}
            maillog_file = {self.folder}/log
            maillog_file_prefixes = {self.folder}
            mail_owner = daemon
            setgid_group = mail
            inet_interfaces = 127.0.0.1
            inet_protocols = ipv4
            myhostname = mx.home.example
            mydestination =
            mynetworks = {INSIDE}/32
            alias_maps =
            local_recipient_maps =
            smtpd_peername_lookup = no
            smtpd_sasl_auth_enable = yes
            smtpd_sasl_type = dovecot
            smtpd_sasl_path = {self._dovecot}/auth-client
            virtual_mailbox_domains = home.example
            virtual_transport = {lmtp}
            default_transport = {lmtp}
        """
        main = "\n".join(map(str.strip, main.splitlines())) + self._recipe("/etc/postfix/main.cf\n")
        master = f"127.0.0.1:{self.port} inet n - n - - smtpd{_DAEMONS}"
        if defers:
            main += self._recipe("/etc/postfix/main.cf, to defer")
            master += self._recipe("/etc/postfix/master.cf, to defer")
        (self.folder / "spamnb-is-up").write_text(self._recipe("/etc/postfix/spamnb-is-up"))
        for name, text in {"main.cf": main, "master.cf": master, "dynamicmaps.cf": ""}.items():
            (self.folder / name).write_text(text)
            os.utime(self.folder / name, (0, 0))  # Postfix waits for a fresh file to settle
        program = UNPACKED / "usr/lib/postfix/sbin/master"
        with serving(["env", self._libraries, program, "-d", "-c", self.folder], self.port):
            yield

    def send(self, raw, to, *, source=OUTSIDE, login=None):
        with smtplib.SMTP("127.0.0.1", self.port, "client.example", 60, (source, 0)) as smtp:
            if login:
                smtp.login(login, "test")
            smtp.sendmail("sender@else.example", to, raw.replace(b"\n", b"\r\n"))
