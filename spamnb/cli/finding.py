"""How `setup` gets from a mail address to the URL of its account."""

from collections.abc import Sequence
from urllib.parse import quote

import click

from spamnb import imapurl
from spamnb.config import Config
from spamnb.errors import printable
from spamnb.imapurl import ImapUrl
from spamnb.mailbox import Unreachable
from spamnb.mailbox.imap import discovery, providers

_SCHEMES = {993: "imaps", 143: "imap"}  # on the ports that leave no doubt


def url_of(
    address: str, server: str | None, user: str | None, accounts: Sequence[Config], *, asks: bool
) -> str:
    """Work out whichever of the server and the user name is not given.

    `accounts` are the config's. One that is there already keeps its form of the user name.
    """
    local_part, _, domain = address.rpartition("@")
    url = _located(address, server or _server_for(domain.lower(), asks=asks))
    if not user:
        provider = providers.of_host(url.host, url.port)
        forms = [provider.user_for(address), address, local_part] if provider else [address]
        listed = {account.url for account in accounts}
        in_use = [form for form in forms if url._replace(user=form).account in listed]
        user = (in_use or forms)[0]
        if asks:
            user = click.prompt("User name", user).strip()
    return url._replace(user=user).account


def _server_for(domain: str, *, asks: bool) -> str:
    """Return a domain's server. A guess is only ever offered, as a password will go to it."""
    provider = providers.of_domain(domain)
    if asks:
        return str(click.prompt("IMAP server", provider.server if provider else _guess(domain)))
    if not provider:
        raise click.UsageError(
            printable(
                f"the server for {domain} is not known; give it, as in --server imap.{domain}, "
                "or run this on a terminal and without --yes to have it looked up"
            )
        )
    return provider.server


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
    click.echo("That is a guess, and your login will be sent there. Confirm it, or type another.")
    return server


def _located(user: str, server: str) -> ImapUrl:
    """Read HOST[:PORT], and find its kind of TLS unless a scheme in front gives that."""
    scheme, _, server = server.strip().rpartition("://")
    server = server.rpartition("@")[2].rstrip("/")

    def url_with(scheme: str) -> ImapUrl:
        return imapurl.parse(imapurl.account_of(f"{scheme}://{quote(user, safe='@')}@{server}"))

    url = url_with(scheme or "imaps")
    if scheme:
        return url
    has_port = server.rpartition(":")[2].isdigit() and ":" in server
    provider = providers.of_host(url.host, url.port)
    if provider and (not has_port or provider.port == url.port):
        return url._replace(scheme=provider.scheme, port=provider.port)
    if url.port in _SCHEMES:
        return url_with(_SCHEMES[url.port])
    click.echo(printable(f"Asking {server} whether it wants TLS or STARTTLS."))
    return url_with("imap") if discovery.wants_starttls(url.host, url.port) else url
