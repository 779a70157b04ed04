"""Stochastic model-predictive control: forecast, plan a day ahead, and take the first step."""
