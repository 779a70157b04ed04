"""Red against blue: an abstract game on a graph. It touches no real network."""
