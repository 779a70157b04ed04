"""`rlyard gc`. `plan` decides what goes, and each other module knows one kind of thing."""
