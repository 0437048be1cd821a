"""Writing and reading class maps."""
