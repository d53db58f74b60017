"""Users' models, sharded over a real Redis Cluster. The failover comes last, as it kills a node."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from cluster import redis_cluster
from helpers import documents, eventually, program, run, teach
from synthetic import message

from spamnb.errors import StoreError
from spamnb.model.admin.check import check
from spamnb.model.admin.users import Users
from spamnb.model.model import Model

PROBE = documents([message("spam", 500)])


@pytest.fixture(scope="module")
def cluster():
    with redis_cluster() as started:
        yield started


def filled(cluster, name, timeout=20):
    model = Model(f"{cluster.url}?model={name}&timeout={timeout}")
    for label in ("ham", "spam"):
        teach(model, label, [message(label, number) for number in range(5)])
    return model


def is_whole(model, **learned):
    return model.summary().learned() == learned and not check(model, repair=False).faults


def test_serve_spreads_its_users_over_the_masters_and_a_rebuild_finds_them(cluster, db, start):
    options = "--users", cluster.url, "--site-db", db
    daemon = start("serve", "--socket", "s", "--allow-tell", *options, until="listening")

    def spamc(user, *words, raw):
        command = [program("spamc"), "-x", "-U", "s", "-u", user, *words]
        return subprocess.run(command, input=raw, capture_output=True).stdout

    names = [f"{name}@example.org" for name in "ann bob cy dee eve flo".split()]
    for number, name in enumerate(names):
        spamc(name, "-L", "spam", raw=message("ham", 500 + number))
    assert b"X-Spam-Flag: YES" in spamc(names[0], raw=message("ham", 500))
    assert b"X-Spam-Status: No" in spamc("stranger", raw=message("ham", 500))
    daemon.stop()
    assert Users(cluster.url).names() == names
    merged = Users(cluster.url, ["example.org"])
    assert [merged.stored_name(name) for name in ("ann+x", "zed@example.org")] == [names[0], "zed"]
    assert not any(node.ask("keys", "*stranger*").strip() for node in cluster.masters())
    assert len({cluster.holder_of(f"user.{name}").port for name in names}) == 3
    assert "6 users" in run("rebuild-site", *options).out


def test_a_half_moved_model_is_waited_for_and_never_taken_for_an_empty_one(cluster):
    with filled(cluster, "halting", timeout=0.1) as model:
        expected, refusals = model.judge(PROBE), []
        for _ in cluster.move_in_steps("halting"):
            try:
                assert model.judge(PROBE) == expected
            except StoreError as error:
                refusals.append(str(error))
        assert refusals and all("resharding" in each for each in refusals)
        assert model.judge(PROBE) == expected and is_whole(model, ham=5, spam=5)


def test_lessons_and_refits_go_on_through_a_resharding(cluster):
    def reshard():
        for _ in range(4):
            list(cluster.move_in_steps("moving"))

    with filled(cluster, "moving") as model, ThreadPoolExecutor() as background:
        moved, taught = background.submit(reshard), 5
        while not moved.done():
            assert teach(model, "ham", [message("ham", taught)]) == ["new"]
            model.refit()
            taught += 1
        moved.result()
        assert is_whole(model, ham=taught, spam=5)


def test_a_failover_keeps_what_was_replicated_and_loses_only_whole_lessons(cluster):
    with filled(cluster, "failing", timeout=0.5) as model:
        expected, master = model.judge(PROBE), cluster.holder_of("failing")
        [replica] = [n for n in cluster.nodes if f"master_port:{master.port}\n" in n.ask("info")]
        eventually(lambda: replica.ask("keys", "*{failing}:summary").strip())
        offset = int(master.ask("role").split()[1])
        eventually(lambda: int(replica.ask("role").split()[-1]) >= offset)
        # Cut the replica off, so that the next lesson reaches only the master.
        replica.ask("config", "set", "masteruser", "nobody", "masterauth", "wrong")
        master.ask("client", "kill", "type", "replica")
        assert teach(model, "spam", [message("spam", 77)]) == ["new"]
        master.kill()

        def judged():
            with suppress(StoreError):
                return model.judge(PROBE)

        assert eventually(judged) == expected and is_whole(model, ham=5, spam=5)
        assert teach(model, "spam", [message("spam", 77)]) == ["new"]
        assert cluster.holder_of("failing") is replica
