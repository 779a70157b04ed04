"""Playing a registered policy for callers who may be anywhere. Each model carries this code."""
