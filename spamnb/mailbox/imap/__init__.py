"""A mailbox on an IMAP server. Start at backend.py."""
