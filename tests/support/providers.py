"""Real IMAP servers with TLS on loopback, each with its owner's mail client."""

import os
import pwd
import shutil
import ssl
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest
from helpers import ROOT, lacking, program
from imapclient import IMAPClient
from neighbours import Dovecot, free_port, open_folder, serving

PASSWORD = 'se "cret\\ 7%'
LONG_AGO = 1_700_000_000


def certificate(folder):
    """For localhost, and signed by itself."""
    command = [program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=localhost"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-addext", "subjectAltName=DNS:localhost", "-days", "2"]
    command += ["-keyout", folder / "key.pem", "-out", folder / "cert.pem"]
    subprocess.run(command, check=True, capture_output=True)
    os.chmod(folder / "key.pem", 0o644)
    return folder / "cert.pem"


class Provider:
    """`port` takes STARTTLS or plain text, and `tls_port` TLS."""

    def __init__(self, folder, port, prefix=""):
        self.folder, self.port, self.tls_port, self.prefix = folder, port, free_port(), prefix
        self.cert, self.url = certificate(folder), f"imaps://you@localhost:{self.tls_port}"
        self._imap = None

    @property
    def imap(self):
        if not self._imap:
            tls = ssl.create_default_context(cafile=self.cert)
            self._imap = IMAPClient("localhost", self.tls_port, ssl_context=tls, timeout=60)
            self._imap.login("you", PASSWORD)
            self._imap.normalise_times = False
            self._imap._cached_capabilities = (b"MOVE", b"UIDPLUS", b"UNSELECT", b"MULTIAPPEND")
        return self._imap

    def name(self, folder):
        return folder if folder == "INBOX" else self.prefix + folder

    def create(self, *folders):
        for folder in folders:
            self.imap.create_folder(self.name(folder))

    def add(self, mails, folder="INBOX", flags=(), received=None):
        date = received and datetime.fromtimestamp(received, UTC)
        for raw in mails:
            self.imap.append(self.name(folder), raw.replace(b"\n", b"\r\n"), flags, date)

    def listing(self, folder="INBOX"):
        """List (UID, message, flags, received time)."""
        self.imap.select_folder(self.name(folder), readonly=True)
        found = self.imap.fetch(self.imap.search(), ["BODY.PEEK[]", "FLAGS", "INTERNALDATE"])
        return [
            (
                uid,
                said[b"BODY[]"].replace(b"\r\n", b"\n"),
                {flag.decode() for flag in said[b"FLAGS"]} - {"\\Recent"},
                said[b"INTERNALDATE"].timestamp(),
            )
            for uid, said in found.items()
        ]

    def mail(self, folder="INBOX"):
        return sorted(raw for _, raw, flags, _ in self.listing(folder) if "\\Deleted" not in flags)

    def select(self, raw, folder):
        uid = next(uid for uid, found, *_ in self.listing(folder) if found == raw)
        self.imap.select_folder(self.name(folder))
        return [uid]

    def flag(self, raw, flags, folder="INBOX"):
        self.imap.add_flags(self.select(raw, folder), flags)

    def delete(self, raw, folder="INBOX"):
        self.imap.delete_messages(uids := self.select(raw, folder))
        self.imap.uid_expunge(uids)

    def drag(self, raw, folder, to, how="move"):
        """A client may also copy and flag the original, or upload the message again."""
        uids = self.select(raw, folder)
        if how == "move":
            self.imap.move(uids, self.name(to))
        elif how == "copy":
            self.imap.copy(uids, self.name(to))
            self.imap.delete_messages(uids)
        else:
            self.add([raw], to, ["\\Seen"])
            self.delete(raw, folder)

    def renumber(self, folder):
        config = ["-c", self.folder / "dovecot.conf"]
        update = ["mailbox", "update", "-u", "you", "--uid-validity", str(free_port()), folder]
        self.imap.logout()
        self._imap = None
        subprocess.run([program("doveadm"), *config, *update], check=True)


@contextmanager
def dovecot(*, capabilities="", separator="/", prefix="", extra=""):
    with open_folder() as folder:
        server = Dovecot(folder, "")
        provider = Provider(folder, server.port, prefix)
        provider.box, provider.deliver = server.box, server.deliver
        (folder / "users").write_text(f"you:{{PLAIN}}{PASSWORD}\n")
        (folder / "tokens").write_text("you:{PLAIN}token-1\n")
        server.config = server.config.replace("ssl = no", "ssl = yes").replace(
            "driver = static\n              args = password=test",
            f"driver = passwd-file\n args = {folder}/users",
        )
        config = f"""
            ssl_cert = <{folder}/cert.pem
            ssl_key = <{folder}/key.pem
            auth_mechanisms = plain xoauth2
            auth_failure_delay = 0
            auth_username_format = %n
            mail_fsync = never
            {f"imap_capability = IMAP4rev1 {capabilities}" if capabilities else ""}
            passdb {{
              driver = passwd-file
              mechanisms = xoauth2
              args = {folder}/tokens
            }}
            service anvil {{
              unix_listener anvil-auth-penalty {{
                mode = 0
              }}
            }}
            service imap-login {{
              inet_listener imaps {{
                port = {provider.tls_port}
              }}
            }}
            namespace inbox {{
              inbox = yes
              separator = {separator}
              prefix = {prefix}
            }}
            {extra.replace("FOLDER", str(folder))}
        """
        with server.running(config):
            yield provider


@contextmanager
def cyrus():
    master = Path("/usr/lib/cyrus/bin/master")
    unpacked = ROOT / ".venv/cyrus/usr/lib/cyrus/bin/imapd"
    if not (master.exists() and unpacked.exists()):
        lacking("needs Cyrus, which .ci/run fetches")
    if os.geteuid():
        pytest.skip("only root can start Cyrus as its own user")
    with open_folder() as folder:
        provider = Provider(folder, free_port())
        for name in ("config/db", "config/proc", "config/socket", "config/lock", "spool"):
            (folder / name).mkdir(parents=True)
        (folder / "imapd.conf").write_text(
            f"configdirectory: {folder}/config\ndefaultpartition: default\n"
            f"partition-default: {folder}/spool\nservername: localhost\n"
            "sasl_pwcheck_method: auxprop\nsasl_auxprop_plugin: sasldb\nsasl_mech_list: PLAIN\n"
            f"sasl_sasldb_path: {folder}/sasldb\nautocreate_quota: 0\nallowplaintext: yes\n"
            "imapidlepoll: 1\n"
            f"mboxname_lockpath: {folder}/config/lock\nproc_path: {folder}/config/proc\n"
            f"tls_server_cert: {folder}/cert.pem\ntls_server_key: {folder}/key.pem\n"
        )
        imapd = f"{shutil.copy(unpacked, folder)} -C {folder}/imapd.conf"
        (folder / "cyrus.conf").write_text(
            f'START {{\n recover cmd="{master.parent}/ctl_cyrusdb -C {folder}/imapd.conf -r"\n}}\n'
            f'SERVICES {{\n imap cmd="{imapd} -U 1" listen="127.0.0.1:{provider.port}"\n'
            f' imaps cmd="{imapd} -s -U 1" listen="127.0.0.1:{provider.tls_port}"\n}}\n'
        )
        add_user = [
            program("saslpasswd2"),
            "-cp",
            "-f",
            folder / "sasldb",
            "-u",
            "localhost",
            "you",
        ]
        subprocess.run(add_user, input=PASSWORD.encode(), check=True)
        user = pwd.getpwnam("cyrus")
        for path in (folder, *folder.rglob("*")):
            os.chown(path, user.pw_uid, user.pw_gid)
        command = [master, "-C", folder / "imapd.conf", "-M", folder / "cyrus.conf", "-D"]
        with serving([*command, "-p", folder / "pid"], provider.tls_port):
            yield provider
