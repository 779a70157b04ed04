"""Low-level helpers for all other packages: files, settings, devices and side environments."""
