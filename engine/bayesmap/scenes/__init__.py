"""Reading pixels from files, products and arrays."""
