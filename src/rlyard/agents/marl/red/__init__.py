"""A red that learns against a fixed defender: it plays here, and TF-Agents updates it."""
