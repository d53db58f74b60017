"""What `setup` asks the network about a server that is not in the table. No secret is sent."""

import socket
import ssl
from contextlib import suppress

import dns.exception
import dns.resolver

from spamnb.mailbox import Unreachable

_SECONDS = 5


def exchanger_of(domain: str) -> str | None:
    """Look up the host that receives a domain's mail. A backup MX may be anyone's, so it is not."""
    try:
        records = dns.resolver.resolve(domain, "MX", lifetime=_SECONDS)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
        return None
    except dns.exception.DNSException as error:
        raise Unreachable(f"the MX record of {domain} cannot be looked up") from error
    first = min(records, key=lambda record: record.preference)
    return str(first.exchange).rstrip(".").lower() or None


def wants_starttls(host: str, port: int) -> bool:
    """Begin a TLS handshake, and say whether the server answers with IMAP's plain greeting.

    A server that is out of reach gives False, and the login then says what is wrong.
    """
    hello = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.wrap_bio(ssl.MemoryBIO(), hello, server_hostname=host).do_handshake()
    with suppress(OSError), socket.create_connection((host, port), _SECONDS) as connection:
        connection.sendall(hello.read())
        return connection.recv(1) == b"*"
    return False
