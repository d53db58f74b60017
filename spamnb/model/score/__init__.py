"""From a batch of documents to their verdicts. Start at batch.py."""
