"""A group's Maildir, under the sandbox of spamnb@.service."""

import ctypes
import errno
import os
import stat
import subprocess

from helpers import lacking, run
from synthetic import message

_ALLOW, _ERRNO, _MASKED_EQUAL = 0x7FFF0000, 0x50000, 7
_MODE_ARGUMENTS = {b"chmod": 1, b"fchmod": 1, b"fchmodat": 2, b"mkdir": 1, b"mkdirat": 2}


class _Comparison(ctypes.Structure):
    _fields_ = [
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    ]


def restricting_setgid():
    """Return what gives a child process RestrictSUIDSGID=yes and UMask=0077."""
    try:
        seccomp = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        lacking("needs libseccomp")
    seccomp.seccomp_init.restype = ctypes.c_void_p

    def restrict():
        os.umask(0o077)
        rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))
        for name, argument in _MODE_ARGUMENTS.items():
            setgid = _Comparison(argument, _MASKED_EQUAL, stat.S_ISGID, stat.S_ISGID)
            call = seccomp.seccomp_syscall_resolve_name(name)
            seccomp.seccomp_rule_add_array(
                rules, _ERRNO | errno.EPERM, call, 1, ctypes.byref(setgid)
            )
        assert seccomp.seccomp_load(rules) == 0

    return restrict


def test_a_new_junk_folder_stays_the_groups(db, box):
    restrict = restricting_setgid()
    assert subprocess.run(["chmod", "g+s", box.root], preexec_fn=restrict).returncode
    box.root.chmod(0o2770)
    box.put(spam := message("spam", 500))
    run("watch", "--once", "--sort-unread", box.root, preexec_fn=restrict)
    assert box.where(spam) == [".Junk"]
    for part in ("", "cur", "new", "tmp"):
        assert stat.S_IMODE((box.root / ".Junk" / part).stat().st_mode) == 0o2770
