# Deployments for a Prefect server of your own. `rlyard serve` needs none of this.
# Deploy from the workspace's root, since $PWD is read then: see docs/guides/unattended.md.
# In a deployment's run a stage is ended after 24 hours, unless compute.stage_timeout gives a limit.
name: rlyard

definitions:
  nightly: &nightly
    entrypoint: flows/pipeline.py:pipeline
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
  process: &process
    pull:
      - prefect.deployments.steps.set_working_directory: {directory: "{{ $PWD }}"}
    work_pool:
      name: rlyard-process
  docker: &docker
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
          device_requests: [{Count: -1, Capabilities: [[gpu]]}]
          shm_size: 2g
          init: true

deployments:
  - name: nightly
    <<: [*nightly, *process]
  - name: on-demand
    entrypoint: flows/pipeline.py:pipeline
    <<: *process
  - name: nightly-docker
    <<: [*nightly, *docker]
  - name: on-demand-docker
    entrypoint: flows/pipeline.py:pipeline
    <<: *docker
