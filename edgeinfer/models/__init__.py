"""The model path: from files in a folder to a version that serves."""
