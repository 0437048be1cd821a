"""Tables, HTML and SVG, for any result."""
