"""DreamerV2: Hafner et al. 2021, "Mastering Atari with Discrete World Models"."""
