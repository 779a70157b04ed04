"""A stage's life, and the workspace that it lives in."""
