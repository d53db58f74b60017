"""Messages whose parts nest deeply."""

PLAIN = b"Content-Type: multipart/mixed; boundary=%05d"
ATTACHED = b"Content-Type: message/rfc822\n"
BASE64 = b"Content-Transfer-Encoding: base64\n\n"


def nested(depth, field=PLAIN):
    """Boundaries are of one length, since one that starts with another would end it."""
    levels = (field % n + b"\n\n--%05d\n" % n for n in range(depth))
    return b"".join(levels) + b"\ninnermost words\n"


DEEP = b"Subject: deep\n" + nested(30_000)
