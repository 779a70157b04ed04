"""Running the pipeline: the launch, the stage runner, Prefect's server and schedules."""
