"""The daemon's settings, and each model's."""
