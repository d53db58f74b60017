"""The recipes of docs/setups.md for procmail, maildrop and notmuch."""

import subprocess

import pytest
from helpers import entry, program, recipe, unstamped
from synthetic import message

SPAM, HAM = message("spam", 500), message("ham", 500)


@pytest.mark.parametrize(
    ("agent", "file"), [("procmail", ".procmailrc"), ("maildrop", ".mailfilter")]
)
def test_the_documented_recipes_deliver(db, box, home, agent, file):
    # Both agents reset HOME from the password file.
    text = recipe(f"~/{file}", {"$HOME": home, "spamnb filter": f"spamnb filter --db {db}"})
    (home / file).write_text(text)
    (home / file).chmod(0o600)
    box.folder(".Junk")
    command = [program(agent), *["-m"] * (agent == "procmail"), home / file]
    for raw in (SPAM, HAM):
        subprocess.run(command, input=raw, check=True)
    db.write_bytes(b"damaged")
    subprocess.run(command, input=(late := message("spam", 501)), check=True)
    assert [box.where(raw) for raw in (SPAM, HAM, late)] == [[".Junk"], [""], [""]]
    assert {unstamped(raw).rstrip() for raw in box.contents()} == {
        m.rstrip() for m in (SPAM, HAM, late)
    }


def test_the_notmuch_recipe_sorts_before_indexing_and_teaches_by_tags(db, box, home):
    hooks = box.root / ".notmuch/hooks"
    hooks.mkdir(parents=True)
    for name in ("pre-new", "post-new"):
        script = recipe(f"~/Maildir/.notmuch/hooks/{name}", {"mbsync -a": ""})
        (hooks / name).write_text(f"#!/bin/sh\n{script}")
        (hooks / name).chmod(0o755)
    (home / ".notmuch-config").write_text(
        f"[database]\npath={box.root}\n[new]\ntags=inbox;unread\n"
    )

    def notmuch(*words):
        done = subprocess.run([program("notmuch"), *words], check=True, capture_output=True)
        return done.stdout.decode().strip()

    box.put(SPAM)
    box.put(HAM)
    notmuch("new")
    assert (notmuch("count", "tag:spam"), notmuch("count", "tag:inbox")) == ("1", "1")
    notmuch("tag", "+not-spam", "tag:spam")
    notmuch("tag", "+is-spam", "tag:inbox")
    notmuch("new")
    assert (entry(SPAM), entry(HAM)) == (("ham", "person"), ("spam", "person"))
    assert (box.where(SPAM), box.where(HAM)) == ([""], [".Junk"])
    assert (notmuch("count", "tag:spam"), notmuch("count", "tag:inbox")) == ("1", "1")
