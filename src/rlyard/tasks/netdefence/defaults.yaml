# The settings of train_marl.netdefence, where they differ from those of SelfPlayConfig.
# With these and enough rounds, both sides beat their scripts.
self_play:
  annealing_rounds: 40
  layers: 3
  informed_critic: true
  scripted_share: 0.75
  entropy_bonus: 0.04
  discount: 0.97
  gae_lambda: 0.6
