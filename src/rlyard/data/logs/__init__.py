"""Importing users' recorded steps, with one module for each format."""
