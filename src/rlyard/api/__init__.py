"""The code behind `rlyard.train`, `evaluate`, `make_env`, `load_policy` and `load_dataset`."""
