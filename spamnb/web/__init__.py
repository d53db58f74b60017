"""`spamnb web`: a local page over `review`. Start at app.py."""
