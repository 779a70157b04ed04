"""The referee: CybORG, the challenge's own simulator, in a side environment."""
