"""Which job gets a free core."""

import threading
import time

from rlyard.pipeline.params.file import read_params
from rlyard.pipeline.running import job_order
from rlyard.pipeline.running.job_order import PlannedJob, Scoring, Slots, jobs_for
from rlyard.system.locations import template_folder

JOBS = {
    "quick": PlannedJob([], 1),
    "alone": PlannedJob([], 50),
    "slow": PlannedJob(["quick"], 100),
    "last": PlannedJob(["alone", "slow"], 1),
}


def test_the_longest_path_goes_first_even_if_its_thread_comes_late(monkeypatch):
    monkeypatch.setattr(job_order, "_RESERVED_SECONDS", 60)
    slots, order, ended = Slots(1, JOBS), [], {name: threading.Event() for name in JOBS}

    def work(name):
        for earlier in JOBS[name].waits:
            ended[earlier].wait()
        time.sleep(0 if name == "alone" else 0.05)
        with slots.take(name):
            order.append(name)
            slots.mark_done(name)
        ended[name].set()

    threads = [threading.Thread(target=work, args=[name]) for name in JOBS]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert order == ["quick", "slow", "alone", "last"]


def test_a_slot_is_not_kept_for_a_job_that_never_comes(monkeypatch):
    monkeypatch.setattr(job_order, "_RESERVED_SECONDS", 0.05)
    started = time.monotonic()
    with Slots(1, JOBS).take("alone"):
        assert time.monotonic() - started >= 0.05


def test_a_learner_is_played_after_its_own_stage_and_before_evaluate():
    dt, dreamer, params = (
        "train_dt@district-0",
        "train_world_model@district-0",
        read_params(template_folder()),
    )
    plan = {dt: [], dreamer: [], "evaluate@district": [dt, dreamer]}
    jobs = jobs_for(plan, params, scores_early=True)
    assert jobs["play@dt-district-0"][::2] == ([dt], Scoring("district", ("dt-0",)))
    assert "play@dt-district-0" in jobs["evaluate@district"].waits
    assert jobs[dreamer].seconds > jobs[dt].seconds and list(jobs)[-1] == "evaluate@district"
    assert jobs_for({dt: []}, params, scores_early=True).keys() == {dt}
