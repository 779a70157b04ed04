"""Multi-agent PPO on RLlib. Its policies act without Ray."""
