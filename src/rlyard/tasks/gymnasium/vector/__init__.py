"""A `gymnasium.vector.VectorEnv` as a task. Each of its sub-environments is called a slot."""
