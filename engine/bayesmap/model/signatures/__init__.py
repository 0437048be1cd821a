"""Signature files from GRASS, ArcGIS, SAGA and OTB."""
