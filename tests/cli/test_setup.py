"""`setup` and `login`, as far as they need no server."""

import tomllib

import click
import pytest
from helpers import configure, folder_of, run
from synthetic import message

from spamnb import config
from spamnb.cli import finding
from spamnb.config import Config
from spamnb.errors import ConfigError
from spamnb.mailbox.accounts import account_named
from spamnb.mailbox.imap import oauth, providers


def accounts(home):
    return tomllib.loads((home / ".config/spamnb/config.toml").read_text())["accounts"]


def test_an_inline_list_of_accounts_is_extended(home, box):
    configure('accounts = [{ name = "maildir", maildir = "/elsewhere" }]\n')
    run("setup", "Maildir", "--no-preview")
    assert [each["name"] for each in accounts(home)] == ["maildir", "maildir-2"]


@pytest.mark.parametrize(
    ("address", "server", "url"),
    [
        ("al@GMail.com", None, "imaps://al@GMail.com@imap.gmail.com"),
        ("al@hotmail.co.jp", None, "imaps://al@hotmail.co.jp@outlook.office365.com"),
        ("al@web.de", None, "imaps://al@imap.web.de"),
        ("al@icloud.com", None, "imaps://al@imap.mail.me.com"),
        ("al@alice.it", None, "imap://al@alice.it@in.alice.it"),
        ("al@inbox.lv", None, "imaps://al@inbox.lv@mail.inbox.lv"),
        ("al@proton.me", None, "imap://al@proton.me@127.0.0.1:1143"),
        ("al@firm.example", "127.0.0.1:1143", "imap://al@firm.example@127.0.0.1:1143"),
        ("al@firm.example", "127.0.0.1", "imaps://al@firm.example@127.0.0.1"),
        ("al@firm.example", "imap.web.de", "imaps://al@firm.example@imap.web.de"),
        ("al@firm.example", " Mail.example:143/", "imap://al@firm.example@mail.example"),
        ("al@firm.example", "imap://m.example:7", "imap://al@firm.example@m.example:7"),
        ("al", "[::1]", "imaps://al@[::1]"),
    ],
)
def test_the_table_gives_the_server_its_tls_and_the_user_name(address, server, url):
    assert finding.url_of(address, server, None, [], asks=False) == url


def test_an_account_that_is_set_up_keeps_its_form_of_the_user_name():
    present = Config("", url="imaps://al@web.de@imap.web.de")
    assert finding.url_of("al@web.de", None, None, [present], asks=False) == present.url


@pytest.mark.parametrize(
    ("exchanger", "host"),
    [
        ("firm-example.mail.protection.outlook.com", "outlook.office365.com"),
        ("in1-smtp.messagingengine.com", "imap.fastmail.com"),
        ("mx-aol.mail.gm0.yahoodns.net", "imap.aol.com"),
        ("mta5.am0.yahoodns.net", "imap.mail.yahoo.com"),
        ("google.com.evil.example", None),
        ("mx.notgoogle.com", None),
    ],
)
def test_a_provider_is_known_by_the_end_of_its_mx_host(exchanger, host):
    provider = providers.of_exchanger(exchanger)
    assert (provider and provider.host) == host


def test_without_a_terminal_no_server_is_guessed():
    assert "--server imap.home.example" in run("setup", "Al <al@home.example>", status=2).err


def test_microsofts_endpoints_are_built_in_and_serve_no_other_host():
    text = '[[accounts]]\nurl = "imaps://al@outlook.office365.com"\noauth = { client_id = "x" }'
    configure(text)
    settings = oauth.settings_of(config.load().accounts[0])
    assert settings.token_url == "https://login.microsoftonline.com/common/oauth2/v2.0/token"
    assert settings.client_id == "x" and "IMAP.AccessAsUser.All" in settings.scope
    assert not account_named("imaps://al@imap.example.org", config.load().accounts[0]).oauth
    configure(text.replace("outlook.office365.com", "imap.example.org"))
    with pytest.raises(ConfigError, match="only Microsoft's"):
        oauth.settings_of(config.load().accounts[0])


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ('oauth = "x"', "a table such as"),
        ("oauth = {}", "a table such as"),
        ('oauth = { clientid = "x" }', "did you mean client_id"),
        ('oauth = { client_id = "x", token_url = "http://id.example/t" }', "https://"),
        ('oauth = { client_id = "x", token_url = "https://id.example:x/" }', "oauth"),
        ('oauth = { client_id = "x" }\npassword_file = "p"', "remove one"),
    ],
)
def test_a_bad_oauth_key_names_its_cure(line, cure):
    configure(f'[[accounts]]\nurl = "imaps://al@imap.example.org"\n{line}')
    with pytest.raises(ConfigError, match=cure):
        config.load()


def test_login_wants_an_account_with_oauth(box):
    assert "--client-id" in run("login", status=1).err
    configure('[[accounts]]\nname = "home"\nmaildir = "~/Maildir"')
    assert "does not use OAuth" in run("login", "home", status=1).err
    assert "use one of: home" in run("login", "work", status=1).err


def test_a_missing_folder_is_not_taken_for_an_accounts_name(box, home):
    configure('[[accounts]]\nname = "home"\nmaildir = "~/Maildir"')
    error = run("setup", home / "nope", "-y", status=1).err
    assert str(home / "nope") in error and "use one of" not in error


ICLOUD = [
    "bimi.icloud.com; bimi=none",
    "arc.icloud.com; arc=none",
    "dmarc.icloud.com; dmarc=pass header.from=a.example",
    "spf.icloud.com; spf=pass smtp.mailfrom=a.example",
]


def keep_mail_with(box, results):
    head = "".join(f"Authentication-Results: {each}\n" for each in results).encode()
    mails = [head + message("ham", number) for number in range(5)]
    run("train", "--ham", folder_of("good", mails))
    for raw in mails:
        box.put(raw, flags="S")
    return ["setup", box.root, "--no-preview"]


def test_setup_and_status_suggest_the_id_that_judges_dmarc(box):
    setup = keep_mail_with(box, ICLOUD)
    for command in (["status"], setup):
        said = run(*command).out
        assert 'authserv_id = "dmarc.icloud.com"' in said and said.count("not checked") == 1
    run(*setup, "--authserv-id", "bimi.icloud.com")
    for command in (["status"], setup):
        assert 'authserv_id = "dmarc.icloud.com"' in run(*command).out
    run(*setup, "--authserv-id", "DMARC.icloud.com;")
    assert "authserv_id" not in run("status").out + run(*setup).out


def test_no_id_is_suggested_that_gives_no_dmarc_or_came_with_the_mail(box):
    setup = keep_mail_with(box, ["mx.home.example; spf=pass", "list.example; dmarc=pass"])
    for command in (setup, ["status"]):
        said = run(*command).out
        assert "authserv_id =" not in said and said.count("not checked") == 1


@pytest.mark.parametrize("server", ["https://localhost:1", "https://localhost", "pop3://[::1]:1"])
def test_a_server_of_another_protocol_is_refused(server):
    assert "imaps://" in run("setup", "al@localhost", "--server", server, status=1).err
    configure(f'[[accounts]]\nurl = "{server.replace("//", "//al@")}"')
    with pytest.raises(ConfigError, match="imaps://"):
        config.load()


@pytest.mark.parametrize(
    "url", ["imap://al@localhost:2", "imap://al@localhost:1", "imaps://AL@localhost.:1"]
)
def test_a_mailbox_is_not_added_twice(url):
    path = configure(text := '[[accounts]]\nname = "work"\nurl = "imaps://al@localhost:1"\n')
    assert "spamnb remove work" in run("setup", url, "--name", "other", status=1).err
    assert path.read_text() == text
    configure(f'{text}[[accounts]]\nname = "other"\nurl = "{url}"')
    assert "needs a password" in run("setup", "other", status=1).err  # by hand, both may stand


@pytest.mark.parametrize(
    "typed", ["Al <al@web.de>", "mailto:al@web.de", "al@web.de.", "al@web.de,"]
)
def test_an_address_is_taken_out_of_what_was_pasted(typed):
    assert finding.url_of(typed, None, None, [], asks=False) == "imaps://al@imap.web.de"


@pytest.mark.parametrize("typed", ["al@", "@home.example", "al@home,example"])
def test_a_mistyped_address_is_named(typed):
    assert f"{typed} is no mail address" in run("setup", typed, status=2).err


@pytest.mark.parametrize("server", ["localhost 993", "localhost:99999", "localhost:1:2"])
def test_a_mistyped_server_is_told_the_options_own_form(server):
    assert "HOST:PORT" in run("setup", "al@localhost", "--server", server, status=1).err


def test_an_address_that_is_set_up_keeps_its_server():
    one, two = (Config("", url=f"imap://al@firm.example@{host}:7") for host in ("[::1]", "b"))
    assert finding.url_of("al@firm.example", None, None, [one], asks=False) == one.url
    with pytest.raises(click.UsageError, match="--server"):
        finding.url_of("al@firm.example", None, None, [one, two], asks=False)


def test_spaces_around_a_name_or_a_user_are_dropped(home, box):
    run("setup", box.root, "--no-preview", "--name", " my work ")
    assert accounts(home)[0]["name"] == "my work"
    assert "spamnb setup 'my work'" in run("login", "my work", status=1).err
    refused = run("setup", "al@localhost", "--server", "localhost", "--user", " al\r", status=1)
    assert "imaps://al@localhost needs a password" in refused.err


def test_watch_answers_a_mail_address_with_the_accounts_names():
    configure('[[accounts]]\nname = "work"\nurl = "imaps://al@firm.example@localhost:1"')
    assert "name (work)" in run("watch", "al@firm.example", "--once", status=1).err
