# The settings for Gymnasium tasks. They replace the algorithm's own, and params.yaml replaces these.
dreamer:
  version: 3
