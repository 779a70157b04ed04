"""The interfaces of the tools that rlyard replaces."""
