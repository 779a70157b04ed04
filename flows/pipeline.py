"""The Prefect flow that `rlyard run`, `rlyard serve` and the deployments of prefect.yaml start.

It reads dvc.yaml, and runs each stage that is out of date as a task, in parallel where it can.
"""

from rlyard.pipeline.running.flow import pipeline

__all__ = ["pipeline"]
