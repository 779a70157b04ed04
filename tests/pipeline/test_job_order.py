"""Which job gets a free core."""

from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.running.job_order import JobQueue, PlannedJob, Scoring, jobs_for
from rlyard.system.locations import template_folder

JOBS = {
    "quick": PlannedJob([], 1),
    "alone": PlannedJob([], 50),
    "slow": PlannedJob(["quick"], 100),
    "last": PlannedJob(["alone", "slow"], 1),
}


def order_of(queue, failing=()):
    order = []
    while names := queue.take("skipped", "here"):
        order += names
        for name in names:
            queue.finish(name, succeeded=name not in failing)
    return order


def test_the_longest_path_goes_first():
    assert order_of(JobQueue(JOBS, 1)) == ["quick", "slow", "alone", "last"]


def test_a_failed_job_holds_up_only_those_that_wait_for_it():
    assert order_of(JobQueue(JOBS, 1), failing=["quick"]) == ["quick", "alone"]


def test_skipped_stages_and_those_on_a_cluster_take_no_core():
    places = {
        "a": "here",
        "b": "here",
        "c": "skipped",
        "d": "cluster",
        "e": "spread",
        "f": "spread",
    }
    queue = JobQueue({name: PlannedJob([], place=place) for name, place in places.items()}, 1)
    assert queue.take("here", "skipped", "cluster", "spread") == ["a", "c", "d", "e"]


def test_a_learner_is_played_after_its_own_stage_and_before_evaluate():
    dt, dreamer, params = (
        "train_dt@district-0",
        "train_world_model@district-0",
        read_params(template_folder()),
    )
    plan = {dt: [], dreamer: [], "evaluate@district": [dt, dreamer]}
    jobs = jobs_for(plan, params, scores_early=True)
    assert jobs["play@dt-district-0"][:3:2] == ([dt], Scoring("district", ("dt-0",)))
    assert "play@dt-district-0" in jobs["evaluate@district"].waits
    assert jobs[dreamer].seconds > jobs[dt].seconds and list(jobs)[-1] == "evaluate@district"
    assert jobs_for({dt: []}, params, scores_early=True).keys() == {dt}
