"""Training and reference data: labelled areas, label rasters and tables of samples."""
