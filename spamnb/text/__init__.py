"""Bytes to an identity and a bag of words. No I/O."""
