"""Files and URLs: naming, reading and publishing them."""
