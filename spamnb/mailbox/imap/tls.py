"""Whom an account trusts, for its IMAP server and its OAuth server alike."""

import ssl

from spamnb.mailbox import MailboxError


def context_for(ca_file: str | None) -> ssl.SSLContext:
    """Return a context that verifies a server by `ca_file`, or else by the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise MailboxError(
            f"cannot read certificates from {ca_file}: {error.strerror}; "
            "ca_file must name a PEM file"
        ) from error
    # From 3.13 Python refuses an authority that lacks keyUsage, as most home-made ones do.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def distrust(where: str, error: ssl.SSLCertVerificationError, ca_file: str | None) -> MailboxError:
    """Explain a certificate that failed verification."""
    if ca_file:
        cure = f"and that {ca_file} holds the certificate of its authority"
    else:
        cure = "or name its authority's certificate with ca_file, --ca-file or SSL_CERT_FILE"
    return MailboxError(
        f"the certificate of {where} cannot be trusted ({error.verify_message}); "
        f"check the host's name, {cure}"
    )
