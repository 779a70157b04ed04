"""Whole buildings: heat pumps, heaters, tanks, indoor temperature and power outages."""
