"""The district's part of the report."""
