"""Turning off the usage analytics of the libraries that we use."""

from __future__ import annotations

import os

OPT_OUTS = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def turn_off_analytics() -> None:
    """Turn off analytics, here and in child processes.

    Call this before importing DVC, MLflow, Prefect or onnxruntime.
    """
    for name, value in OPT_OUTS.items():
        os.environ.setdefault(name, value)
