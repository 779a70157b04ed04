"""Environments and their scores."""
