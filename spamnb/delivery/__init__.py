"""How verdicts reach mail: headers, the pipe filter, Maildir moves and the spamd protocol."""
