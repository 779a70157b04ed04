"""CityLearn's districts: their data, two engines that simulate them, and the 2022 score."""
