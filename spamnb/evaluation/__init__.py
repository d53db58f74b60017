"""Replay labelled messages through a scratch model, and measure the result."""
