"""A district made of plain meter exports."""
