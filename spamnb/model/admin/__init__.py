"""Jobs on a whole model: check, export, expire, estimate, and rebuild a site."""
