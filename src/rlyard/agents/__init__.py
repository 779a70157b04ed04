"""Controllers, one folder an algorithm."""
