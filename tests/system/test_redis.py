"""What only Redis can do wrong. test_store.py runs on it too."""

import signal
import subprocess
import sys

import pytest
from helpers import documents, entry, eventually, folder_of, learned, program, run, teach
from neighbours import redis_server
from redis import Connection
from redis.client import Pipeline
from served import served
from synthetic import message

from spamnb.model.admin.check import check
from spamnb.model.model import Model
from spamnb.store.redis import RedisStore

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.fixture
def shared(db, redis, monkeypatch):
    run("import", "--db", redis.url, stdin=run("export").stdout)
    monkeypatch.setenv("SPAMNB_DB", redis.url + "?timeout=0.3")
    return redis


def test_named_models_share_a_server_each_under_one_hash_tag(redis):
    run("train", "--ham", "--db", f"{redis.url}?model=a", stdin=HAM)
    run("train", "--spam", "--db", f"unix://{redis.folder}/socket?model=b", stdin=HAM)
    assert [learned("--db", f"{redis.url}?model={name}") for name in "abc"] == [
        {"ham": 1},
        {"spam": 1},
        {},
    ]
    assert {key.partition("}")[0] + "}" for key in redis.ask("keys", "*").split()} == {
        "spamnb:{a}",
        "spamnb:{b}",
    }


def test_scoring_a_batch_is_one_round_trip_and_one_for_whom_strangers_imitate(shared, monkeypatch):
    with Model(shared.url) as model:
        model.summary()
        kind, sent = Connection, []
        send = kind.send_packed_command
        monkeypatch.setattr(kind, "send_packed_command", lambda *a, **k: sent.append(send(*a, **k)))
        assert [j.verdict for j in model.judge(documents([SPAM, HAM] * 50))] == ["spam", "ham"] * 50
    assert len(sent) == 2


def test_a_writer_that_outlives_its_lock_cannot_overwrite_another(shared, monkeypatch):
    commit = RedisStore.commit

    def overtaken(store, change):
        monkeypatch.setattr(RedisStore, "commit", commit)
        shared.ask("del", "spamnb:{default}:lock")
        with Model(shared.url) as rival:
            teach(rival, "ham", [HAM, message("ham", 501)])
        commit(store, change)

    monkeypatch.setattr(RedisStore, "commit", overtaken)
    with Model(shared.url) as model:
        assert teach(model, "ham", [HAM, message("ham", 502)]) == ["known", "new"]
        assert check(model, repair=False) == (283, [])


@pytest.mark.parametrize("table", [0, 1])
def test_a_draft_evicted_just_before_the_commit_loses_nothing(shared, monkeypatch, table):
    execute, evicted = Pipeline.execute, []

    def evicting(pipeline):
        drafts = [words[1] for words, _ in pipeline.command_stack if words[0] == "RENAME"]
        if drafts and not evicted:
            evicted.append(shared.ask("del", drafts[table]))
        return execute(pipeline)

    monkeypatch.setattr(Pipeline, "execute", evicting)
    with Model(shared.url) as model:
        model.refit()
        assert evicted == ["1\n"] and check(model, repair=False) == (280, [])


@pytest.mark.parametrize("command", [["train", "--ham", "mail"], ["refit"]])
def test_a_client_killed_while_sending_leaves_nothing_half_done(shared, command):
    script = """
import os, redis
from spamnb.__main__ import main
send = redis.connection.Connection.send_packed_command
def cut(self, command, *rest, **named):
    data = b"".join(command)
    if b"MULTI" in data and b":summary" in data:
        send(self, [data[:-40]])
        os._exit(9)
    send(self, [data], *rest, **named)
redis.connection.Connection.send_packed_command = cut
main()
"""
    folder_of("mail", [HAM])
    before = run("classify", "--json", "mail").out
    assert subprocess.run([sys.executable, "-c", script, *command]).returncode == 9
    assert run("classify", "--json", "mail").out == before and learned() == {"ham": 220, "spam": 60}
    run("check")


@pytest.mark.parametrize("fault", ["down", "slow"])
def test_mail_flows_and_lessons_wait_until_the_server_is_back(shared, box, start, fault):
    box.put(HAM)
    daemon = start("watch", box.root)
    start("serve", "--socket", "s", until="listening")

    def through_spamc():
        return subprocess.run(
            [program("spamc"), "-x", "-U", "s"], input=SPAM, capture_output=True
        ).stdout

    assert b"X-Spamnb" in through_spamc()
    shared.kill() if fault == "down" else shared.process.send_signal(signal.SIGSTOP)
    assert run("filter", stdin=SPAM).stdout == through_spamc() == SPAM
    box.drag(HAM, ".Junk")
    box.put(SPAM)
    daemon.wait_for("cannot use")
    assert box.where(SPAM) == [""]
    shared.start() if fault == "down" else shared.process.send_signal(signal.SIGCONT)
    eventually(
        lambda: box.where(SPAM) == [".Junk"] and entry(HAM, shared.url) == ("spam", "person")
    )
    assert b"X-Spamnb" in through_spamc()
    daemon.stop()


def test_after_a_failover_lessons_follow_the_address_to_the_new_primary(shared, home):
    with redis_server("--replicaof", "127.0.0.1", str(shared.port)) as replica:
        eventually(lambda: "master_link_status:up" in replica.ask("info"))
        (address := home / "primary").symlink_to(shared.folder / "socket")
        with served(home, "--db", f"unix://{address}", "--allow-tell") as server:
            server.teach("spam", SPAM, None)
            replica.ask("replicaof", "no", "one")
            shared.ask("replicaof", "127.0.0.1", str(replica.port))
            address.unlink()
            address.symlink_to(replica.folder / "socket")
            assert server.teach("spam", HAM, None) == {"DidSet": "local"}
        assert entry(HAM, replica.url) == ("spam", "person")


def test_a_promoted_replica_has_the_whole_model(shared):
    with redis_server("--replicaof", "127.0.0.1", str(shared.port)) as replica:
        eventually(lambda: "master_link_status:up" in replica.ask("info"))
        run("train", "--spam", stdin=HAM)
        run("refit")
        expected = run("classify", "--json", stdin=SPAM).out
        eventually(
            lambda: run("classify", "--json", "--db", replica.url, stdin=SPAM).out == expected
        )
        assert "primary" in run("train", "--ham", "--db", replica.url, stdin=HAM, status=1).err
        shared.kill()
        replica.ask("replicaof", "no", "one")
        run("train", "--spam", "--db", replica.url, stdin=SPAM)
        run("check", "--db", replica.url)
        assert learned("--db", replica.url) == {"ham": 220, "spam": 62}


def test_tls(home):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext"
    subprocess.run(
        [program("openssl"), *request.split(), "subjectAltName=IP:127.0.0.1"], check=True
    )
    tls = (
        "--tls-cert-file",
        home / "cert",
        "--tls-key-file",
        home / "key",
        "--tls-auth-clients",
        "no",
    )
    with redis_server(*tls) as server:
        server.ask("config", "set", "port", "0")
        server.ask("config", "set", "tls-port", str(server.port))
        url = f"rediss://127.0.0.1:{server.port}"
        assert "verify" in run("status", "--db", url, status=1).err
        run("train", "--ham", "--db", f"{url}?ssl_ca_certs=cert", stdin=HAM)


def test_passwords_never_appear():
    with redis_server("--requirepass", "s3cret") as server:
        host = server.url.removeprefix("redis://")
        run("train", "--ham", "--db", f"redis://:s3cret@{host}", stdin=HAM)
        for url, status in (
            (f"redis://:s3cret@{host}", 0),
            (f"redis://{host}?password=s3cret", 0),
            (f"redis://:s3cret2@{host}", 1),
            (f"redis://:s3cret/x@{host}", 1),
            (f"redis://:s3cret#@{host}", 1),
            (f"reddis://:s3cret@{host}", 1),
        ):
            results = run("status", "--db", url, status=status), run("filter", url, "--db", url)
            assert not any("s3cret" in result.out + result.err for result in results)


def test_check_warns_of_eviction_and_lack_of_persistence(shared):
    assert not run("check").err
    shared.ask("config", "set", "maxmemory-policy", "allkeys-lru", "appendonly", "no")
    warnings = run("check").err
    assert "noeviction" in warnings and "appendonly" in warnings
