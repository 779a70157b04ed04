"""Reading meter exports, and files of prices, carbon and weather, for any kind of task."""
