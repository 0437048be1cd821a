"""From a scene and a model to a class map."""
