"""`rlyard watch`: working out which player and which task the user means."""
