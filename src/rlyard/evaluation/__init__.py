"""Scoring controllers, and ranking them."""
