"""`spamnb serve`: spamd's protocol and HTTP, over one desk that scores and teaches."""
