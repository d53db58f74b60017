"""`spamnb watch`: sort a mailbox's new mail, and learn from what its owner does.

Start at sync.py, which has one round from top to bottom. For each message that has changed,
changes.py names what happened, and policy.py says what to do about it.
"""
