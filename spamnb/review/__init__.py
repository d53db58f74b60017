"""Look back at what was done, and mend it. The commands and the web page both go through here."""
