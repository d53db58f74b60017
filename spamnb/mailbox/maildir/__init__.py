"""A Maildir as a Mailbox: Maildir++, Dovecot's fs layout, or a sync tool's sibling folders."""
