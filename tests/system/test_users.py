"""`serve --users`, and the commands that ask it: `tell` and `health`."""

import os
import resource
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from helpers import entry, eventually, run
from neighbours import free_port
from served import served, workers_of
from synthetic import message

from spamnb import Classifier
from spamnb.delivery.client import ask
from spamnb.errors import SpamnbError
from spamnb.model.model import Model
from spamnb.server.backlog import MOST_REQUESTS
from spamnb.server.connections import MAX_CONNECTIONS

SPAM, HAM = message("spam", 500), message("ham", 500)
DESCRIPTORS, MOST_OPEN = 830, 10  # the second follows from the first


@pytest.fixture(scope="module")
def server(tmp_path_factory, trained_once):
    folder = tmp_path_factory.mktemp("site")
    shutil.copy(trained_once, folder / "site.db")
    (folder / "users").mkdir()
    (folder / "config.toml").write_text(
        'site_db = "site.db"\nusers = "users"\n[labels]\nbills = "Paid"\n'
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))

    options = "--config", "config.toml", "--allow-tell", "--workers=2"
    with served(folder, *options, preexec_fn=limit) as server:
        yield server


def model_of(server, name):
    return server.folder / "users" / name / "model.db"


def test_a_lesson_is_for_its_user_however_spelt(server):
    assert server.teach("spam", HAM, "Alice@Home.example") == {"DidSet": "local"}
    verdicts = [server.verdict(HAM, user) for user in ("alice@home.example", "alice", "bob", None)]
    assert verdicts == ["spam", "ham", "ham", "ham"]
    assert entry(HAM, server.folder / "site.db") is None
    assert "told user=alice@home.example id=" in server.log
    assert "reason=near-copy verdict=spam" in server.log


def test_a_name_is_never_a_path(server, home):
    names = ["..", ".", "../site.db", f"{home}/x", "a/b", "a%2Fb", "~", "redis://x", "zoë x"]
    users = server.folder / "users"
    before, outside = set(users.iterdir()), set(server.folder.glob("*"))
    for name in names:
        server.teach("spam", SPAM, name)
    made = set(users.iterdir()) - before
    assert len(made) == len(names) and all((each / "model.db").is_file() for each in made)
    assert all(p.name.startswith("site.db-") for p in set(server.folder.glob("*")) - outside)
    assert not list(home.iterdir())


def test_spamd_refuses_such_a_name(server):
    with pytest.raises(SpamnbError, match="EX_NOUSER"):
        server.verdict(HAM, "x" * 300)


def test_an_unknown_user_creates_nothing(server):
    assert server.verdict(SPAM, "stranger") == "spam"
    assert server.http("POST", "/v1/classify?user=stranger", HAM).json["verdict"] == "ham"
    assert server.spamd("TELL", SPAM, "stranger", Remove="local")[0] == {}
    assert server.http("POST", "/v1/learn?label=ham&user=stranger", {"texts": []}).status == 200
    assert not model_of(server, "stranger").parent.exists()


def test_open_models_and_descriptors_are_bounded(server):
    def open_models():
        files = []
        for descriptor in (d for p in workers_of(server) for d in Path(f"/proc/{p}/fd").iterdir()):
            with suppress(FileNotFoundError):  # closed since it was listed
                files.append(os.readlink(descriptor))
        return sum("/many" in file and file.endswith(".db") for file in files)

    with Classifier("taught.db", site_db=server.folder / "site.db") as classifier:
        classifier.learn(HAM, "spam", correct=True)
    counts = []
    for name in (f"many{number}" for number in range(3 * MOST_OPEN)):
        model_of(server, name).parent.mkdir()
        shutil.copy("taught.db", model_of(server, name))
        assert server.verdict(HAM, name) == "spam"
        counts.append(open_models())
    assert 0 < max(counts) <= MOST_OPEN and server.verdict(HAM, "many0") == "spam"
    eventually(lambda: not open_models())


def test_a_damaged_model_troubles_only_its_user(server):
    model_of(server, "unlucky").parent.mkdir()
    model_of(server, "unlucky").write_bytes(b"damaged" * 999)
    assert [server.verdict(SPAM, user) for user in ("unlucky", "lucky")] == ["error", "spam"]
    assert "unlucky/model.db is damaged" in server.log
    with pytest.raises(SpamnbError, match="EX_TEMPFAIL"):
        server.teach("ham", SPAM, "unlucky")


def test_lessons_for_a_busy_model_wait_in_order_and_hold_up_nobody(server):
    server.teach("spam", SPAM, "locked")
    labels = ["spam", "ham", "spam", "spam", "ham"]
    with ThreadPoolExecutor() as clients:
        with Model(str(path := model_of(server, "locked"))) as model, model.store.writing():
            told = []
            for label in labels:
                told.append(clients.submit(server.teach, label, HAM, "locked"))
                for _ in range(5):  # during which that lesson arrives
                    server.teach("ham", HAM, "unlocked")
                    assert server.verdict(SPAM, "locked") == "spam"
            assert entry(HAM, model_of(server, "unlocked")) and not any(t.done() for t in told)
        assert [bool(each.result()) for each in told] == [True, True, True, False, True]
    assert entry(HAM, path) == ("ham", "person")


def test_with_domains_a_users_addresses_share_the_model_that_exists(site, home):
    with Classifier("users/old@home.example/model.db", site_db=site) as old:
        old.learn(HAM, "spam", correct=True)
    options = "--users=users", "--site-db", site, "--allow-tell", "--user-domains=home.example"
    with served(home, *options) as server:
        server.teach("spam", HAM, "New+bills@Home.example")
        for name in ("old", "new"):
            spellings = [name, f"{name}@home.example", f"{name}+x@home.example", f"{name}@b.org"]
            assert [server.verdict(HAM, each) for each in spellings] == ["spam"] * 3 + ["ham"]
        with Classifier("users/late@home.example/model.db") as late:
            late.learn(SPAM, "spam")
        server.teach("ham", HAM, "late")
    assert sorted(os.listdir("users")) == ["late@home.example", "new", "old@home.example"]
    assert "told user=late@home.example" in server.log


def test_with_domains_the_server_starts_while_redis_is_down(home):
    options = f"--users=redis://127.0.0.1:{free_port()}", "--user-domains=home.example"
    with served(home, *options) as server:
        assert server.verdict(HAM, "ann") == "error" and "passes unscored" in server.log


def test_users_have_the_site_model_when_it_is_the_servers_own_too(site, home):
    with served(home, "--users=users", "--db", site, "--site-db", site, "--allow-tell") as server:
        server.teach("spam", HAM, "ann")
        assert [server.verdict(SPAM, user) for user in ("ann", "new", None)] == ["spam"] * 3
        assert [server.verdict(HAM, user) for user in ("ann", "new", None)] == [
            "spam",
            "ham",
            "ham",
        ]


def test_workers_that_die_while_idle_fail_no_request(site, home):
    with served(home, "--users=users", "--site-db", site) as server:
        for pid in workers_of(server):
            os.kill(pid, signal.SIGKILL)
        assert server.http("POST", "/v1/explain?user=ann", SPAM).json["verdict"] == "spam"
        assert server.verdict(SPAM, "ann") == "spam"
    assert server.log.count("a worker died") == 2


def test_a_flood_of_lessons_for_a_busy_model_stops_nobody_and_each_is_answered(site, home):
    def tell():
        client = stack.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(str(server.socket))
        client.settimeout(30)
        head = "TELL SPAMC/1.5\r\nUser: locked\r\nMessage-class: ham\r\nSet: local\r\n"
        client.sendall(f"{head}Content-length: {len(HAM)}\r\n\r\n".encode() + HAM)
        return client

    options = "--users=users", "--site-db", site, "--allow-tell"
    with served(home, *options) as server, ExitStack() as stack:
        server.teach("spam", SPAM, "locked")
        stack.enter_context(stack.enter_context(Model("users/locked/model.db")).store.writing())
        waiting = [tell() for _ in range(MOST_REQUESTS // 2)]
        for _ in range(MAX_CONNECTIONS):
            with tell() as refused:
                assert b"EX_TEMPFAIL" in refused.recv(999)
        assert server.verdict(SPAM, "other") == "spam" and server.teach("ham", HAM, "other")
        server.stop()
        assert all(b"EX_TEMPFAIL" in each.recv(999) for each in waiting)
    assert server.log.count("user=locked: too many lessons") == MAX_CONNECTIONS
    assert server.log.count("user=locked: the model is busy, and the server is stop") == len(
        waiting
    )


def test_a_lesson_that_a_stop_cuts_off_is_logged(home):
    with served(home, "--allow-tell") as server, ThreadPoolExecutor() as clients:
        server.teach("spam", SPAM, None)
        _, learner = workers_of(server)
        os.kill(learner, signal.SIGSTOP)
        try:
            clients.submit(server.http, "POST", "/v1/learn?label=ham", HAM)
            for _ in range(20):  # during which that lesson arrives
                server.http("POST", "/v1/classify", HAM)
            server.process.terminate()
            server.process.wait(30)
        finally:
            os.kill(learner, signal.SIGKILL)
    assert "cannot learn for user=-: the server stopped" in server.log


def test_a_server_that_is_slow_is_not_said_to_be_down():
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("s")
        silent.listen()
        with pytest.raises(SpamnbError, match="busy, and gave no answer within"):
            ask("s", "TELL", {}, HAM, 0.01)


def test_a_refit_comes_after_the_reply(server, trained_once):
    def is_due():
        with Model(str(path)) as model:
            return model.summary().refit_is_due()

    (path := model_of(server, "busy")).parent.mkdir()
    shutil.copy(trained_once, path)
    for number in range(600, 620):
        server.teach("spam", message("spam", number), "busy")
        if was_due := is_due():
            break
    assert was_due
    eventually(lambda: not is_due())


@pytest.mark.parametrize(
    ("folder", "label"),
    [
        ("INBOX.Junk", "spam"),
        ("Ind&AOk-sirables", "spam"),
        ("INBOX", "ham"),
        ("仕事\u3000メール", "ham"),
        ("Paid", "bills"),
        ("Deleted Messages", None),
        ("Old spam", None),
    ],
)
def test_tell_lets_the_server_judge_the_folder(server, folder, label):
    raw = HAM + folder.encode()
    run("tell", "--socket", server.socket, "--user=teller", f"--folder={folder}", stdin=raw)
    assert entry(raw, model_of(server, "teller")) == (label and (label, "person"))


def test_tell_says_what_is_wrong(server):
    tell = "tell", "--socket", server.socket
    assert "give --folder" in run(*tell, stdin=HAM, status=2).err
    assert "give --folder" in run(*tell, "--folder=", stdin=HAM, status=2).err
    assert "empty" in run(*tell, "--folder=Junk", status=1).err
    assert "control" in run(*tell, "--folder=Junk\r\nUser: bob", stdin=HAM, status=1).err
    assert "serve runs" in run("tell", "--socket=none", "--folder=Junk", stdin=HAM, status=1).err


def test_health_exits_0_only_while_mail_gets_verdicts(home, trained_once):
    def health(status):
        assert server.http("GET", "/healthz", Authorization=None).status == (503 if status else 200)
        return run("health", "--socket", server.socket, status=status).out

    with served(home, "--users", "users", "--site-db", "site.db") as server:
        server.wait_for("no model at")
        assert health(2).startswith("CRITICAL")
        os.rename(shutil.copy(trained_once, "draft.db"), "site.db")
        assert health(0).startswith("OK")
    assert "serve runs" in run("health", "--socket", server.socket, status=2).out
    assert run("health", "--connect", "nope", status=2).out.startswith("CRITICAL")
