"""How `setup` gets from a mail address to the URL of its account."""

import re
from collections.abc import Sequence
from contextlib import suppress
from email.utils import getaddresses
from urllib.parse import quote

import click

from spamnb import imapurl
from spamnb.config import Config
from spamnb.errors import ConfigError, printable
from spamnb.imapurl import ImapUrl
from spamnb.mailbox import Unreachable
from spamnb.mailbox.imap import discovery, providers

_SCHEMES = {993: "imaps", 143: "imap"}  # on the ports that leave no doubt
_SERVER_FORM = "the server as HOST or HOST:PORT, perhaps after imaps:// (TLS) or imap:// (STARTTLS)"


def url_of(
    typed: str, server: str | None, user: str | None, accounts: Sequence[Config], *, asks: bool
) -> str:
    """Return the URL for a mail address, with whichever of the server and the user is not given.

    `accounts` are the config's. One that is there already keeps its server and its user name.
    """
    address = _address_in(typed)
    listed = [account.url for account in accounts if account.url]
    url = _located(address, server or _server_for(address, listed, asks=asks))
    if not user:
        provider = providers.of_host(url.host, url.port)
        local_part = address.rpartition("@")[0]
        forms = [provider.user_for(address), address, local_part] if provider else [address]
        in_use = [form for form in forms if url._replace(user=form).account in listed]
        user = (in_use or forms)[0]
        if asks:
            user = click.prompt("User name", user).strip()
    return url._replace(user=user).account


def _address_in(typed: str) -> str:
    """Take an address out of what was pasted with it. If there is not just one, change nothing.

    >>> [_address_in(each) for each in ("Doe, Al <al@web.de>", "al@web.de.", "al@web,de")]
    ['al@web.de', 'al@web.de', 'al@web,de']
    """
    if bracketed := re.fullmatch(r"[^<>]*<([^<>]+@[^<>]+)>[.,;]*", typed):  # a name may hold commas
        return bracketed[1].strip()
    found = [address for _, address in getaddresses([typed.rstrip(".,;")]) if address]
    return found[0] if len(found) == 1 and "@" in found[0] else typed


def _server_for(address: str, listed: Sequence[str], *, asks: bool) -> str:
    """Return an address's server. A guess is only ever offered, as a password will go to it."""
    if not re.fullmatch(r".+@[^\s,;@<>]+", address):
        raise click.UsageError(
            printable(f"{address} is no mail address; write it as in alice@example.org")
        )
    domain = address.rpartition("@")[2].lower()
    provider = providers.of_domain(domain)
    known = provider.server if provider else _listed_server(address, listed)
    if asks:
        return _confirmed(address, known or _guess(domain))
    if not known:
        raise click.UsageError(
            printable(
                f"the server for {domain} is not known; give it, as in --server imap.{domain}, "
                "or run this on a terminal and without --yes to have it looked up"
            )
        )
    return known


def _listed_server(address: str, listed: Sequence[str]) -> str | None:
    """Return the server of the config's URL that has an address as its user, if just one has."""
    urls = [url for url in map(imapurl.parse, listed) if url.user.casefold() == address.casefold()]
    if len(urls) != 1:
        return None
    return f"{urls[0].scheme}://{urls[0].account.rpartition('@')[2]}"


def _confirmed(address: str, offer: str) -> str:
    """Offer a server, and ask until the answer is one. A yes or a no is never taken for a host."""
    while True:
        answer: str = click.prompt("IMAP server", offer).strip()
        if answer.lower() in ("", "y", "yes"):
            return offer
        if answer.lower() not in ("n", "no"):
            with suppress(ConfigError):
                _parsed(address, answer)
                return answer
        click.echo(f"Type {_SERVER_FORM}.")


def _guess(domain: str) -> str:
    """Guess a domain's server from who receives its mail, and say what the guess rests on."""
    click.echo(printable(f"Looking up who receives the mail of {domain} (its MX record in DNS)."))
    try:
        exchanger = discovery.exchanger_of(domain)
        finding = f"It goes to {exchanger}" if exchanger else "It has no such record"
    except Unreachable:
        exchanger, finding = None, "The look-up failed"
    provider = providers.of_exchanger(exchanger) if exchanger else None
    server = provider.server if provider else f"imap.{domain}"
    click.echo(printable(f"{finding}. The server may be {server}."))
    click.echo("That is a guess, and your login will be sent there. Press Enter, or type another.")
    return server


def _parsed(user: str, server: str, scheme: str = "imaps") -> ImapUrl:
    """Read [SCHEME://]HOST[:PORT]. `scheme` is for a server that names none."""
    named, _, server = server.rpartition("://")
    url = f"{named or scheme}://{quote(user, safe='@')}@{server.rpartition('@')[2]}"
    try:
        return imapurl.parse(imapurl.account_of(url))
    except ConfigError as error:  # which speaks of a URL, and none was typed
        raise ConfigError(f"that names no IMAP server; give {_SERVER_FORM}") from error


def _located(user: str, server: str) -> ImapUrl:
    """Read a server, and find its kind of TLS unless a scheme in front gives that."""
    server = server.strip().rstrip("/")
    url = _parsed(user, server)
    if "://" in server:
        return url
    has_port = re.search(r":\d+$", server)
    provider = providers.of_host(url.host, url.port)
    if provider and (not has_port or provider.port == url.port):
        return url._replace(scheme=provider.scheme, port=provider.port)
    if url.port in _SCHEMES:
        return _parsed(user, server, _SCHEMES[url.port])
    click.echo(printable(f"Asking {url.host}:{url.port} whether it wants TLS or STARTTLS."))
    return _parsed(user, server, "imap") if discovery.wants_starttls(url.host, url.port) else url
