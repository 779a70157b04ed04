"""Behaviour cloning's checks. It has no critic, and never reads a reward."""

from __future__ import annotations

from rlyard.learning.diagnosis.advice import Longer
from rlyard.learning.diagnosis.checks import StillRising

CHECKS = (StillRising(advice=(Longer("updates"),)),)
