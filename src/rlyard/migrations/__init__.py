"""Upgrades of the workspaces and params that earlier releases made."""
