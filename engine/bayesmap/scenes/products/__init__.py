"""One reader for each kind of source. Each lists the source's bands as a `Manifest`."""
