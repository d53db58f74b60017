"""`spamnb watch`: sort a Maildir's new mail, and learn from what its owner does."""
