"""The tools that generate the manual's reference pages and build its site."""
