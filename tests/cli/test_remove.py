"""`remove`, as far as it needs no server."""

import shutil
from pathlib import Path

import pytest
from helpers import configure, learned, run
from synthetic import message

from spamnb.mailbox.imap import tokens
from spamnb.service import setup

URL = "imaps://al@imap.example.org"
FIRST = '[[accounts]]  # home\nname = "home"\nmaildir = "~/Home"\n'
SECOND = '[[accounts]]\nname = "work"\nmaildir = "~/Work"\n[accounts.folders]\njunk = "Spam"\n'


def files(home):
    return {str(path.relative_to(home)) for path in home.rglob("*") if not path.is_dir()}


def test_an_account_goes_with_its_journal_and_the_rest_stays(boxes, home):
    path = configure(f"# mine\nspam_cutoff = 0.9\n\n{FIRST}\n# the office\n{SECOND}")
    for number, box in enumerate(boxes):
        box.put(message("spam", 500 + number))
    run("watch", "--once")
    before = files(home), learned()
    refused = run("remove", "home", stdin=b"n\n", status=1)
    run("remove", "home", status=1)
    assert (files(home), learned()) == before
    run("remove", "home", stdin=b"y\n")
    assert path.read_text() == f"# mine\nspam_cutoff = 0.9\n\n\n# the office\n{SECOND}"
    [gone] = before[0] - files(home)
    assert gone in refused.out and ".journals/" in gone and learned() == before[1]
    assert run("history").out.count("moved") == 1


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"{SECOND}{FIRST}".replace("\n", "\r\n"), FIRST.replace("\n", "\r\n")),
        (f'{SECOND}[labels]\nbills = "B"\n{FIRST}', f'[labels]\nbills = "B"\n{FIRST}'),
        (SECOND.strip(), ""),
        ('accounts = [{ name = "work", maildir = "Work" }]\n', "accounts = []\n"),
    ],
)
def test_only_the_accounts_own_lines_leave_the_config(text, left):
    path = configure(text)
    run("remove", "work", "--yes")
    assert sorted(path.read_bytes().split(b"\n")) == sorted(left.encode().split(b"\n"))


def test_only_the_secrets_that_spamnb_saved_are_erased(home):
    path = configure(f'[[accounts]]\nname = "al"\nurl = "{URL}"\npassword_file = "~/mine"')
    (home / "mine").write_text("secret")
    setup.save_password(str(path), URL, "secret")
    Path(tokens.path_for(URL)).parent.mkdir(parents=True)
    Path(tokens.path_for(URL)).write_text("secret")
    assert "your own file" in run("remove", URL, "-y").out
    assert files(home) == {"mine", ".config/spamnb/config.toml"}


def test_everything_leaves_mail_shared_models_and_the_owners_files(boxes, home, db):
    data = ".local/share/spamnb"
    shutil.copy(db, home / data / "site.db")
    shutil.copy(db, home / data / "earlier.db")
    (home / data / "earlier.db.journals").mkdir()
    for name in (f"{data}/notes.txt", "letter.txt", ".config/spamnb/my.password"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("mine")
    for box in boxes:
        box.put(message("ham", 500))
    mine = files(home) - {"work.db", f"{data}/model.db", f"{data}/earlier.db"}
    accounts = f'site_db = "~/{data}/site.db"\n{FIRST}db = "~/work.db"\n'
    path = configure(accounts)
    run("watch", "--once")
    run("unit", "--install")
    setup.save_password(str(path), URL, "secret")
    configure(f'{accounts}[[accounts]]\nmaildir = "~/Work"\ndb = "~/letter.txt"')
    assert "others may use" in run("remove", "--everything", "--yes").out
    left = {name for name in files(home) if "/site.db-" not in name and "/.Junk" not in name}
    assert left - {"Home/subscriptions"} == mine
    assert "nothing" in run("remove", "--everything").out


def test_it_wants_one_account_that_exists_or_everything():
    configure(FIRST)
    run("remove", status=2)
    run("remove", "home", "--everything", status=2)
    assert "the config has: home" in run("remove", "hom", "-y", status=1).err


def test_everything_keeps_and_names_what_it_did_not_write(boxes, home):
    configure(FIRST)
    run("watch", "--once")
    data = ".local/share/spamnb"
    [journal] = home.glob(f"{data}/model.db.journals/*.db")
    unit = ".config/systemd/user/spamnb.service"
    mine = {unit, ".config/systemd/user/default.target.wants/spamnb.service"}
    mine |= {f"{data}/{name}" for name in ("tokens/mine.json", "locks/key", "my.journals/2020")}
    mine |= {f"{data}/model.db.journals/{name}" for name in ("notes.txt", f"{journal.name}.bak")}
    for path in (*(home / name for name in mine), Path(tokens.path_for(URL))):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("[Service]\nExecStart=/usr/bin/python3 -P -m spamnb watch\n")
    assert "No account is left" not in run("remove", "home", "-y").out
    said = run("remove", "--everything", "-y").out
    assert {name for name in files(home) if name.startswith(".")} == mine
    for name in mine:
        assert f"keep    {home / name}, which spamnb did not write" in said


def test_everything_leaves_no_folder_of_its_own(boxes, home):
    configure(FIRST)
    run("watch", "--once")
    run("remove", "--everything", "-y")
    assert not [*home.glob(".local/share/spamnb"), *home.glob(".config/spamnb")]


def test_everything_is_refused_with_another_config_or_model(db, home, monkeypatch):
    configure(FIRST)
    (home / "trial.toml").write_text("")
    shutil.copy(db, home / "trial.db")
    before = files(home)
    for key, path in [("config", "trial.toml"), ("db", "trial.db")]:
        assert f"--{key}" in run("remove", "--everything", "-y", f"--{key}", path, status=2).err
        with monkeypatch.context() as patch:
            patch.setenv(variable := f"SPAMNB_{key.upper()}", path)
            assert variable in run("remove", "--everything", "-y", status=2).err
    assert files(home) == before
