"""Single rasters: decoding their blocks, and aligning them on a scene's grid."""
