"""The interfaces of the tools that rlyard replaces, and of its own earlier releases."""
