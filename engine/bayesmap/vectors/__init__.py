"""Features and tables."""
