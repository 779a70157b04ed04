"""Offline data: episodes, their storage, importers and collection."""
