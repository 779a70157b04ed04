"""Choosing among GPUs, some of which torch has no kernels for. The GPUs are faked."""

import json
import threading
from contextlib import ExitStack

import pytest
import torch
from fake_gpus import AMPERE, CUDA_13, PASCAL, install_driver, install_gpus

from rlyard.agents.marl.config import RLlibConfig
from rlyard.agents.marl.rllib.training import _gpus
from rlyard.pipeline.params.file import ParamsEdit
from rlyard.pipeline.params.input_checks import check_inputs
from rlyard.pipeline.running import gpu_pool
from rlyard.pipeline.running.gpu_pool import GpuPool
from rlyard.pipeline.running.runner import Runner
from rlyard.pipeline.workspace import create_workspace
from rlyard.system.devices import choose_device
from rlyard.system.errors import UserError


@pytest.mark.parametrize(
    ("built_for", "capability", "device"),
    [
        (CUDA_13, (6, 1), "cpu"),
        (CUDA_13, (7, 0), "cpu"),  # Binary code doesn't run on an earlier minor version,
        (CUDA_13, (7, 5), "cuda"),
        (CUDA_13, (8, 9), "cuda"),  # but it runs on a later one.
        (CUDA_13, (12, 1), "cuda"),
        (CUDA_13, (13, 0), "cpu"),
        ("sm_120 compute_120", (13, 0), "cuda"),
        ("sm_120 compute_120", (9, 0), "cpu"),
        ("sm_100a compute_100a", (10, 0), "cuda"),
        ("sm_100a compute_100a", (10, 3), "cpu"),
        ("compute_100f", (10, 3), "cuda"),
        ("compute_100f", (12, 0), "cpu"),
        ("gfx90a gfx942", (9, 4), "cuda"),  # ROCm.
    ],
)
def test_auto_follows_cuda_s_rules_of_compatibility(monkeypatch, built_for, capability, device):
    install_gpus(monkeypatch, ("GPU", capability), built_for=built_for)
    assert choose_device("auto").type == device


def test_auto_says_once_why_it_uses_the_cpu(monkeypatch, caplog):
    install_gpus(monkeypatch, ("Tesla V100", (7, 0)))
    assert choose_device().type == choose_device().type == "cpu"
    (said,) = caplog.messages
    assert "CPU" in said and "Tesla V100" in said and "sm_70" in said and "sm_75" in said


def test_cuda_on_an_unsupported_gpu_is_refused_before_any_stage(monkeypatch, tmp_path):
    create_workspace(tmp_path)
    install_gpus(monkeypatch, PASCAL)
    with pytest.raises(UserError, match=r"compute\.device: .*no kernels for the GTX 1080"):
        check_inputs(ParamsEdit(tmp_path, {"compute.device": "cuda"}).params)


def test_of_two_gpus_the_supported_one_is_chosen(monkeypatch):
    install_gpus(monkeypatch, PASCAL, AMPERE)
    assert choose_device().type == "cuda" and torch.cuda.current_device() == 1
    assert choose_device("cuda:1") == torch.device("cuda", 1)
    with pytest.raises(UserError, match="no kernels"):
        choose_device("cuda:0")
    with pytest.raises(UserError, match="finds no GPU"):
        choose_device("cuda:2")


@pytest.mark.parametrize(
    ("cards", "learners", "each"),
    [
        ([PASCAL], 0, 0),
        ([PASCAL, AMPERE], 0, 0),
        ([AMPERE, PASCAL], 0, 1),
        ([AMPERE, PASCAL], 2, 0),
        ([AMPERE, AMPERE, PASCAL], 2, 1),
    ],
)
def test_rllib_counts_no_unsupported_gpu(monkeypatch, cards, learners, each):
    install_gpus(monkeypatch, *cards)
    assert _gpus(RLlibConfig(learners=learners), "auto") == each


def test_the_pool_lends_no_unsupported_gpu(monkeypatch):
    install_gpus(monkeypatch, AMPERE, PASCAL, AMPERE)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1,GPU-0a")
    pool = GpuPool()
    with pool.lend() as first, pool.lend() as second, pool.lend() as third:
        assert [each["CUDA_VISIBLE_DEVICES"] for each in (first, second, third)] == [
            "2",
            "GPU-0a",
            "2",
        ]


def test_a_mig_slice_counts_as_a_card(monkeypatch):
    install_gpus(monkeypatch, AMPERE, AMPERE)
    install_driver(monkeypatch, AMPERE, AMPERE, slices=2)
    pool = GpuPool()
    with ExitStack() as stack:
        lent = [stack.enter_context(pool.lend())["CUDA_VISIBLE_DEVICES"] for _ in range(len(pool))]
    assert lent == ["MIG-0", "MIG-1", "1"]


@pytest.mark.parametrize(
    ("by_others", "by_first", "has_room"),
    [(0, 0, True), (7e9, 0, False), (0, 4e9, True), (0, 6e9, False), (9.9e9, 0, False)],
)
def test_a_stage_waits_until_the_card_has_room_for_it(monkeypatch, by_others, by_first, has_room):
    monkeypatch.setattr(gpu_pool, "_POLL_SECONDS", 0.01)
    used, second_began = install_gpus(monkeypatch, AMPERE), threading.Event()
    used[0], pool = by_others, GpuPool()

    def second():
        with pool.lend():
            second_began.set()

    with pool.lend():
        used[0] += by_first
        threading.Thread(target=second).start()
        assert second_began.wait(30 if has_room else 0.2) == has_room
    assert second_began.wait(30)


def test_a_stage_sees_only_the_supported_gpu(monkeypatch, tmp_path):
    create_workspace(tmp_path)
    stages = {"train_a": {"cmd": "printenv CUDA_VISIBLE_DEVICES > seen"}}
    (tmp_path / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    install_gpus(monkeypatch, PASCAL, AMPERE)
    with Runner(tmp_path) as runner:
        runner.run("train_a")
    assert (tmp_path / "seen").read_text() == "1\n"
