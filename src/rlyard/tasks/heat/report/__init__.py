"""The sections of the report for whole buildings."""
