"""`spamnb serve`: spamd's protocol and HTTP, over one dispatcher that scores and teaches."""
