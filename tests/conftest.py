"""The fixtures that tests share, and the line between `make quick` and the rest."""

import gc
import os
import shutil
import subprocess
from contextlib import ExitStack, closing

import helpers
import providers
import pytest
from helpers import SPAMNB, Daemon, Mailbox, teach
from neighbours import Dovecot, open_folder, redis_server
from proxy import Proxy
from samples import fill
from synthetic import message
from warm import Warm
from world import World

from spamnb.model.model import Model

collect_ignore = ["support"]


def pytest_addoption(parser):
    parser.addoption("--warm", action="store_true", help="run commands in forks of one process")


def pytest_collection_finish():
    gc.freeze()  # or each collection would go through scikit-learn, pandas and every test


@pytest.fixture(scope="session", autouse=True)
def warm(pytestconfig):
    if not pytestconfig.getoption("--warm"):
        yield
        return
    with closing(Warm()) as helpers.warm:
        yield


def check_that_it_may_serve(request):
    """Keep servers out of `make quick`."""
    is_system_test = request.path.is_relative_to(helpers.ROOT / "tests/system")
    assert is_system_test or request.node.get_closest_marker("server"), (
        "this test starts a server: move it to tests/system, or mark the parameter `server`"
    )


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may see the real user's model or config."""
    for name in list(os.environ):
        if name.startswith(("SPAMNB_", "XDG_", "NOTIFY_", "LISTEN_", "WATCHDOG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.db"
    with Model(str(path)) as model:
        teach(model, "ham", [message("ham", n) for n in range(220)])
        teach(model, "spam", [message("spam", n) for n in range(60)])
        model.refit_if_due()
    return path


@pytest.fixture
def db(home, trained_once):
    """A model at the default place that knows ham 0 to 219 and spam 0 to 59."""
    path = home / ".local/share/spamnb/model.db"
    path.parent.mkdir(parents=True)
    return shutil.copy(trained_once, path)


@pytest.fixture
def world(trained_once, home):
    with closing(World(trained_once, home)) as made:
        yield made


@pytest.fixture
def box(home):
    return Mailbox(home / "Maildir")


@pytest.fixture
def start(request, home):
    """Start spamnb in the background, and wait for a word in its log."""
    with ExitStack() as stack:

        def started(*arguments, until="watching", command=(SPAMNB,), **options):
            check_that_it_may_serve(request)
            log = home / f"log{len(list(home.glob('log*')))}"
            with open(log, "wb") as output:
                process = subprocess.Popen(
                    [*command, *map(str, arguments)], stderr=output, **options
                )
            daemon = Daemon(process, log)
            stack.callback(daemon.kill)
            if until:
                daemon.wait_for(until)
            return daemon

        yield started


@pytest.fixture
def dovecot(request):
    check_that_it_may_serve(request)
    with open_folder() as folder:
        yield Dovecot(folder, getattr(request, "param", ""))


@pytest.fixture
def remote(request, monkeypatch):
    """Start an IMAP server that spamnb can log in to, and a proxy in front of it."""
    with ExitStack() as stack:

        def started(server=providers.dovecot, **options):
            check_that_it_may_serve(request)
            provider = stack.enter_context(server(**options))
            monkeypatch.setenv("SSL_CERT_FILE", str(provider.cert))
            monkeypatch.setenv("SPAMNB_PASSWORD", providers.PASSWORD)
            return provider, stack.enter_context(closing(Proxy(provider)))

        yield started


@pytest.fixture
def redis(request):
    check_that_it_may_serve(request)
    with redis_server() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.server)])
def location(request, home):
    """Where an empty model can be kept, on each back end."""
    if request.param == "sqlite":
        return str(home / "model.db")
    return request.getfixturevalue("redis").url


@pytest.fixture
def boxes(db, home):
    shutil.copy(db, home / "work.db")
    return Mailbox(home / "Home"), Mailbox(home / "Work")


@pytest.fixture
def site(trained_once, home):
    return shutil.copy(trained_once, home / "site.db")


@pytest.fixture
def model(location):
    with Model(location) as opened:
        yield opened


@pytest.fixture
def lived_in(box):
    fill(box, "ham", range(200), "")
    fill(box, "spam", range(60), ".Junk")
    return box
