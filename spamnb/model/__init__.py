"""A stored model: its tables, the lessons that change them, and the verdicts they give."""
