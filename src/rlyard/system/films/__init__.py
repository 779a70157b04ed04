"""Making a film of bounded size from whatever an environment draws."""
