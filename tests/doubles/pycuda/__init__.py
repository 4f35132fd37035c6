"""A double of pycuda; see ../README.md."""
