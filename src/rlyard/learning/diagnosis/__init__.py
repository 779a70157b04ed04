"""Saying what went wrong in a training run, and which setting to try.

The checks read only what the run has stored, so an edit to this folder retrains nothing.
"""
