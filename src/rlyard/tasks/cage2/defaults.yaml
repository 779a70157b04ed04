# The settings for cage2, chosen on validation. They replace the algorithm's own, and params.yaml
# replaces these.
ppo:
  discount: 0.98
