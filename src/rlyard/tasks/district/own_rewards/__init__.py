"""The user's own reward classes, named by a schema or by `district.reward`."""
