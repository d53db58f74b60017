"""From lessons to counts, weights and a calibration. Start at lessons.py."""
