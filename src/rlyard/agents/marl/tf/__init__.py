"""The code that runs on TF-Agents, in its side environment. Only `config` imports without it."""
