"""Recording a stage's metrics and telemetry, and delivering them to MLflow."""
