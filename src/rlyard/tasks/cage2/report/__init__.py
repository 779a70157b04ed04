"""The sections of the report for cage2."""
