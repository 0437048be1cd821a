"""From labelled pixels to a model."""
