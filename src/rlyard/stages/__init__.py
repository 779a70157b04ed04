"""The body of each stage, as `run(stage, settings)`. A workspace's entry points call these."""
