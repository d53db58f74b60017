"""Running as a service: the log, systemd, upkeep in the background, and what `setup` writes."""
