"""Model and config files."""
