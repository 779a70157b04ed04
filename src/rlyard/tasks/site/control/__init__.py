"""`rlyard control`: running a policy on a real inverter, a line of JSON at a time."""
