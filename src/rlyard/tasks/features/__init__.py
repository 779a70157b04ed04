"""Features of the past and of the district, which a task offers beside its observations."""
