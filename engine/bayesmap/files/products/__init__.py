"""Downloaded products, one module per kind. Each turns metadata into an `Offer`."""
