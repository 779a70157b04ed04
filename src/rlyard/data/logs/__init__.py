"""Importing users' recorded steps, one module a format."""
