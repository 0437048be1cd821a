"""From the histogram of one quantity to a mask."""
