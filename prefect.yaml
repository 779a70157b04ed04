# Deployments for a Prefect server of your own, such as compose.yaml's. `rlyard serve` needs none.
# `rlyard worker` deploys those that are missing. After an edit, type `prefect deploy --all` in the
# workspace's root, which also sets the schedule back to the one below.
# In a deployment's run a stage is ended after 24 hours, unless compute.stage_timeout gives a limit.
name: rlyard

definitions:
  process: &process
    pull:
      - prefect.deployments.steps.set_working_directory: {directory: "{{ $PWD }}"}
    work_pool:
      name: rlyard-process
  docker: &docker
    build:
      # Each run's container gets these from the worker. Only their names are kept on the server.
      - rlyard.pipeline.work_pools.pass_variables:
          pool: rlyard-docker
          names:
            - MLFLOW_TRACKING_URI
            - MLFLOW_TRACKING_USERNAME
            - MLFLOW_TRACKING_PASSWORD
            - MLFLOW_TRACKING_TOKEN
            - MLFLOW_EXPERIMENT_NAME
            - RLYARD_MLFLOW_UI
            - AWS_ACCESS_KEY_ID
            - AWS_SECRET_ACCESS_KEY
            - AWS_SESSION_TOKEN
            - AWS_DEFAULT_REGION
            - AWS_ENDPOINT_URL
    pull:
      - prefect.deployments.steps.set_working_directory: {directory: /workspace}
    work_pool:
      name: rlyard-docker
      job_variables:
        image: rlyard:gpu
        image_pull_policy: Never
        auto_remove: true
        volumes: ["{{ $PWD }}:/workspace"]
        container_create_kwargs:
          device_requests: [{Count: -1, Capabilities: [[gpu]]}]  # Delete this line for the CPU.
          shm_size: 2g
  # Where runs take place: *process is the worker's own Python, and *docker a container for each.
  place: &place
    <<: *process

deployments:
  - name: nightly
    <<: *place
    entrypoint: flows/pipeline.py:pipeline
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
  - name: on-demand
    <<: *place
    entrypoint: flows/pipeline.py:pipeline
