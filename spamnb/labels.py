"""The labels that have a meaning of their own, and who can give a label."""

SPAM = "spam"
HAM = "ham"
UNSURE = "unsure"  # a verdict, never a label
SPAM_FLAG_ONLY = "(flagged)"  # the stamp of mail that some filter gave only an X-Spam-Flag

# A lesson's source. A person outranks a folder, which outranks an inference.
PERSON = "person"
FOLDER = "folder"
INFERRED = "inferred"
RANK = {INFERRED: 0, FOLDER: 1, PERSON: 2}

MOST_LABELS = 1000  # besides spam and ham. Learning takes 48 bytes for each label and token.
