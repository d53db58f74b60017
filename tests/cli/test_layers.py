"""A site model on the command line: its lists, `explain` and `rebuild-site`."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers import entry, run
from sites import correct, rebuilt, user
from synthetic import message

from spamnb.reading.message import identity_of

SPAM, HAM = message("spam", 500), message("ham", 500)


def test_the_sites_lists_hold_unless_the_user_has_a_rule(site):
    sender = HAM.split()[1].decode()
    run("block", "--db", site, sender)
    run("allow", "--db", "users/alice/model.db", sender)
    with user("alice", site) as alice, user("bob", site) as bob:
        assert (alice.classify(HAM).reason, bob.classify(HAM).reason) == ("allowed", "blocked")


def test_explain_shows_both_parts(db, site):
    told = json.loads(run("explain", "--json", "--site-db", site, stdin=SPAM).out)
    assert [(part["model"], part["weight"] > 0) for part in told["parts"]] == [
        ("site", True),
        ("own", True),
    ]
    assert sum(token["share"] for token in told["tokens"]) == pytest.approx(told["score"])
    assert 0 < sum(token["site_share"] for token in told["tokens"]) < told["score"]
    shown = run("explain", "--db", "new.db", "--site-db", site, stdin=SPAM).out
    assert "The site model gives 0.9" in shown and "own model has too little" in shown
    assert ", own +0.0000)" in shown and "taught nothing" not in shown
    run("train", "--db", "new.db", "--ham", "-", stdin=SPAM)
    untempered = shown.split("The site model gives ")[1][:6]
    shown = run("explain", "--db", "new.db", "--site-db", site, stdin=SPAM).out
    assert f"taught nothing, the site gives {untempered}" in shown


def test_a_rebuild_caps_each_users_share(site):
    correct("flooder", "spam", range(600, 700))
    correct("alice", "spam", range(700, 705))
    with user("bulk") as bulk:
        bulk.learn(weak := message("spam", 705), "spam")
    out = run("rebuild-site", "--users", "users", "--site-db", site, "--max-share", "0.2").out
    # 16 is a fifth of the site's 60, Alice's 5 and those 16.
    assert out.startswith("0 ham and 21 spam from 2 users; 84 over the cap")
    assert entry(message("spam", 699), site) == ("spam", "folder")
    assert entry(message("spam", 600), site) is entry(weak, site) is None


def test_a_damaged_bag_stops_no_verdict(site):
    with user("alice", site) as alice:
        alice.learn_many([SPAM, message("ham", 700)], ["ham"] * 2, correct=True)
    for db, raw in (("users/alice/model.db", message("ham", 700)), (site, message("spam", 0))):
        with closing(sqlite3.connect(db)) as connection, connection:
            damage = "UPDATE bags SET bag = x'010203' WHERE identity = ?"
            assert connection.execute(damage, [identity_of(raw)]).rowcount == 1
    with user("alice", site) as alice:
        assert alice.classify(SPAM).verdict == "ham"
    assert "of spam caught" in run("status", "--db", site).out


def test_a_rebuild_copies_no_damaged_words(site):
    correct("leaver", "spam", [600])
    rebuilt(site)
    shutil.rmtree("users/leaver")
    correct("alice", "spam", [601])
    with closing(sqlite3.connect("users/alice/model.db")) as connection, connection:
        connection.execute("UPDATE bags SET bag = x'010203'")
    assert "alice" in run("rebuild-site", "--site-db", site, "--users", "users", status=1).err
    assert entry(message("spam", 600), site) and not entry(message("spam", 601), site)


def test_a_rebuild_that_cannot_read_every_user_changes_nothing(site):
    command = "rebuild-site", "--site-db", site, "--users"
    assert "check --users" in run(*command, "users", status=1).err
    Path("users").mkdir()
    assert "no user has a model" in run(*command, "users", status=1).err
    correct("alice", "spam", [600])
    Path("users/zed").mkdir()
    Path("users/zed/model.db").write_bytes(b"damaged" * 999)
    assert "zed" in run(*command, "users", status=1).err
    assert entry(message("spam", 600), site) is None
