"""Cards whose compute mode admits one process, or none."""

import threading

import pytest
import torch
from fake_gpus import AMPERE, EXCLUSIVE, PROHIBITED, SHARED, install_gpus

from rlyard.pipeline.running import gpu_pool
from rlyard.pipeline.running.gpu_pool import GpuPool
from rlyard.system.devices import choose_device, find_device
from rlyard.system.errors import UserError

SHOWN = "CUDA_VISIBLE_DEVICES"


def assert_waits_for(first, second, monkeypatch):
    """The `second` loan starts only once the `first` has ended."""
    has_waited, has_started = threading.Event(), threading.Event()
    monkeypatch.setattr(gpu_pool, "_POLL_SECONDS", 0.001)

    def is_stopping():  # It is asked each time that the pool looks for a card.
        has_waited.set()
        return False

    def borrow():
        with second(is_stopping):
            has_started.set()

    with first():
        (thread := threading.Thread(target=borrow, daemon=True)).start()
        for _ in range(2):
            assert has_waited.wait(30)
            has_waited.clear()
        assert not has_started.is_set()
    assert has_started.wait(30)
    thread.join()


@pytest.mark.parametrize("loans", ["lend lend", "lend lend_all", "lend_all lend"])
def test_an_exclusive_card_takes_one_stage_at_a_time(loans, monkeypatch):
    install_gpus(monkeypatch, AMPERE, modes=[EXCLUSIVE])
    pool = GpuPool()
    assert_waits_for(*(getattr(pool, name) for name in loans.split()), monkeypatch)


def test_further_stages_share_the_other_card(monkeypatch):
    install_gpus(monkeypatch, AMPERE, AMPERE, modes=[EXCLUSIVE, SHARED])
    pool = GpuPool()
    with pool.lend() as first, pool.lend() as second, pool.lend() as third:
        assert [each[SHOWN] for each in (first, second, third)] == ["0", "1", "1"]


def test_an_exclusive_card_that_another_program_holds_is_passed_over(monkeypatch):
    install_gpus(monkeypatch, AMPERE, AMPERE, modes=[EXCLUSIVE, EXCLUSIVE])[0] = 1e6
    with GpuPool().lend() as variables:
        assert variables[SHOWN] == "1"


def test_a_prohibited_card_is_neither_lent_nor_chosen(monkeypatch):
    install_gpus(monkeypatch, AMPERE, AMPERE, modes=[PROHIBITED])
    pool = GpuPool()
    with pool.lend() as first, pool.lend() as second:
        assert first[SHOWN] == second[SHOWN] == pool.all_usable[SHOWN] == "1"
    assert find_device("cuda").type == "cuda" and torch.cuda.current_device() == 0
    assert choose_device("cuda").type == "cuda" and torch.cuda.current_device() == 1


def test_with_only_a_prohibited_card_the_cpu_is_used(monkeypatch):
    install_gpus(monkeypatch, AMPERE, modes=[PROHIBITED])
    assert (len(pool := GpuPool()), pool.all_usable) == (0, {SHOWN: ""})
    assert choose_device("auto").type == "cpu"
    with pytest.raises(UserError, match="compute mode of the RTX 3090 is prohibited"):
        find_device("cuda")
