"""Cut a grid into windows and run a function over them."""
