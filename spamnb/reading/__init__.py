"""From a message's bytes to a Document: its identity, its bag of words and its sender."""
