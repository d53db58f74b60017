"""Run commands in forks of a process that has imported spamnb, since imports are most of a run.

A fork has the caller's environment and working folder, pipes of its own, and an exit status.
"""

import gc
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from subprocess import PIPE

# Each library makes every fork dearer, so what brings in a large and seldom used one is left out.
_LEFT_OUT = re.compile(r"web|redis|evaluat|server|site$|estimators|bayes.inputs|scikit")
_LOADED_ON_USE = ["gzip", "idna", "publicsuffixlist", "tomllib", "zstandard"]


class Warm:
    def __init__(self):
        self._python_path = os.environ.get("PYTHONPATH")
        self._link, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:  # Python looks at its streams only once, so they are pipes from the start
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__], stdin=theirs, stdout=PIPE, stderr=PIPE
            )
        assert self._link.recv(99) == b"ready", self._process.stderr.read().decode()

    def is_fit(self):
        """A test that plants a module needs a Python that has yet to import it."""
        return os.environ.get("PYTHONPATH") == self._python_path

    def run(self, command, stdin, timeout):
        """As `subprocess.run` with `capture_output`. One that takes too long dies of SIGALRM."""
        (child_in, into), (out, child_out), (err, child_err) = os.pipe(), os.pipe(), os.pipe()
        request = pickle.dumps((command, dict(os.environ), os.getcwd(), timeout))
        socket.send_fds(self._link, [request], ends := [child_in, child_out, child_err])
        for end in ends:
            os.close(end)
        with ThreadPoolExecutor() as threads:
            threads.submit(_write, into, stdin)
            output = list(threads.map(_read, [out, err]))
        return subprocess.CompletedProcess(command, int(self._link.recv(99)), *output)

    def close(self):
        self._link.close()
        self._process.communicate()


def _write(descriptor, data):
    with suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        pipe.write(data)


def _read(descriptor):
    with open(descriptor, "rb") as pipe:
        return pipe.read()


def _import_everything():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as main() does before numpy loads
    root = Path(import_module("spamnb").__file__).parents[1]
    paths = (path.relative_to(root).with_suffix("") for path in root.glob("spamnb/**/*.py"))
    ours = sorted(".".join(path.parts).removesuffix(".__init__") for path in paths)
    for name in [name for name in ours if not _LEFT_OUT.search(name)] + _LOADED_ON_USE:
        import_module(name)
    gc.freeze()


def _fork_for_each_request():
    """It returns only in a fork, which is then ready to be the command."""
    with socket.socket(fileno=os.dup(0)) as link:
        link.send(b"ready")
        while True:
            request, ends, *_ = socket.recv_fds(link, 1 << 17, 3)
            if not request:
                sys.exit()
            if not (child := os.fork()):
                break
            for end in ends:
                os.close(end)
            link.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    for number, end in enumerate(ends):
        os.dup2(end, number)
        os.close(end)
    sys.argv, environment, folder, timeout = pickle.loads(request)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    signal.alarm(timeout)


def _exit_quickly(status):
    """Python's own exit would copy every shared page, only to free what is in it."""
    if status is not None and not isinstance(status, int):
        sys.exit(status)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status or 0)


if __name__ == "__main__":
    _import_everything()
    _fork_for_each_request()
    try:
        sys.exit(import_module("spamnb.__main__").main())
    except SystemExit as end:
        _exit_quickly(end.code)
