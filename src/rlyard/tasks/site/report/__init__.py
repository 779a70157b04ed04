"""The site's sections of the report."""
