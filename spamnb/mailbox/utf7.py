"""IMAP's modified UTF-7, in which Dovecot also names its directories."""

import base64
import re


def decode_name(name: str) -> str:
    """Read IMAP's modified UTF-7.

    >>> decode_name("Ind&AOk-sirables &- co"), encode_name("Indésirables & co")
    ('Indésirables & co', 'Ind&AOk-sirables &- co')
    """

    def decode(run: re.Match[str]) -> str:
        if not run[1]:
            return "&"
        standard = f"+{run[1].replace(',', '/')}-"
        return standard.encode().decode("utf-7", "replace")

    return re.sub(r"&([A-Za-z0-9+,]*)-", decode, name)


def encode_name(name: str) -> str:
    """Write IMAP's modified UTF-7."""

    def encode(run: re.Match[str]) -> str:
        digits = base64.b64encode(run[0].encode("utf-16-be"), b"+,").decode().rstrip("=")
        return f"&{digits}-"

    return re.sub(r"[^ -~]+", encode, name.replace("&", "&-"))
