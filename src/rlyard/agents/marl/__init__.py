"""Multi-agent learning."""
