"""The parts of a scene, from one file's blocks up to tiles of pixels. `files.scene` joins them."""
