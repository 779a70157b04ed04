"""What happened in a stage: metrics, telemetry, and their way into MLflow."""
