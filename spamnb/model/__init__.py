"""A stored model: a ledger of learned messages, and count tables that are exactly its sum.

model.py is the way in. score/ gives verdicts, learn/ takes lessons, and admin/ works on a whole
model. Every change goes through transaction.py.
"""
