# Your own home, or else one of CityLearn's, with the quick controllers.
tasks: [site]
train_apg.batch_size: 96
train_dt.enabled: false
train_world_model.enabled: false
train_mbmpo.enabled: false
train_marl.tasks: []
