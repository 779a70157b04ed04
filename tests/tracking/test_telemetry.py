from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import psutil
import pynvml
import pytest
from fake_gpus import AMPERE, install_driver
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rlyard.tracking.outputs import JSONLOutput, TensorBoardOutput
from rlyard.tracking.telemetry import Telemetry

LINUX_STATES = "user nice system idle iowait irq softirq steal guest guest_nice"
CpuTimes = namedtuple("CpuTimes", LINUX_STATES)


def fails(code):
    def call(*_):
        raise pynvml.NVMLError(code)

    return call


def watch(work=lambda: None):
    samples = []
    with Telemetry(lambda step, metrics: samples.append(metrics), seconds=3600):
        work()
    return samples


def test_the_shortest_stage_is_measured_and_no_driver_is_no_error(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", fails(pynvml.NVML_ERROR_DRIVER_NOT_LOADED))
    _, last = watch()
    assert 0 <= last["system/cpu_utilization_percentage"] <= 100
    assert 0 < last["system/stage_memory_megabytes"] < psutil.virtual_memory().total / 1e6
    assert not [name for name in last if "gpu" in name]


@pytest.mark.parametrize(
    ("ticks", "percentage"),
    [
        ({}, 0),
        ({"idle": 1}, 0),
        ({"user": 3}, 100),
        ({"user": 2, "system": 1, "idle": 9}, 25),
        ({"user": 1, "iowait": 3}, 25),  # A core that waits for the disk is idle.
        ({"user": 1, "idle": 5, "iowait": -2}, 25),  # Linux can move time from iowait to idle.
        ({"idle": 1, "steal": -2}, 0),  # Some hypervisors count stolen time backwards.
        ({"user": 1, "guest": 1, "idle": 3}, 25),  # Linux counts a guest's time in `user` too.
    ],
)
def test_the_machines_cpu_percentage_is_right_after_any_uptime(monkeypatch, ticks, percentage):
    moved = [ticks.get(state, 0) for state in CpuTimes._fields]
    for before in np.random.default_rng(0).integers(10, 10**8, (20, len(moved))):
        times = iter([CpuTimes(*before / 100), CpuTimes(*(before + moved) / 100)])
        monkeypatch.setattr(psutil, "cpu_times", times.__next__)
        reading = Telemetry(print).sample()["system/cpu_utilization_percentage"]
        assert 0 <= reading <= 100
        assert reading == pytest.approx(percentage, abs=1e-4)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux keeps a high-water mark")
def test_a_spike_between_samples_is_in_the_peak():
    _, last = watch(lambda: np.ones(25_000_000).sum())  # 200 MB, freed at once.
    own = psutil.Process().memory_info().rss / 1e6
    assert last["system/stage_peak_memory_megabytes"] > own + 150


def test_each_gpu_is_read_and_an_unsupported_reading_spares_the_others(monkeypatch):
    install_driver(monkeypatch, AMPERE, AMPERE)
    unsupported = fails(pynvml.NVML_ERROR_NOT_SUPPORTED)
    driver = {
        "nvmlDeviceGetUtilizationRates": lambda gpu: SimpleNamespace(gpu=40 + gpu),
        "nvmlDeviceGetMemoryInfo": lambda gpu: SimpleNamespace(used=3e9),
        "nvmlDeviceGetTemperature": lambda gpu, sensor: unsupported() if gpu == 0 else 61,
        "nvmlDeviceGetPowerUsage": lambda gpu: 250_000,
    }
    for name, function in driver.items():
        monkeypatch.setattr(pynvml, name, function)
    readings = {name[11:]: value for name, value in watch()[-1].items() if "/gpu_" in name}
    assert readings == {
        "0_utilization_percentage": 40,
        "0_memory_usage_megabytes": 3000,
        "0_power_usage_watts": 250,
        "1_utilization_percentage": 41,
        "1_memory_usage_megabytes": 3000,
        "1_temperature_celsius": 61,
        "1_power_usage_watts": 250,
    }
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")  # As for a stage that is lent that card.
    own = {name[11:]: value for name, value in watch()[-1].items() if "/gpu_" in name}
    assert own == {f"0{name[1:]}": value for name, value in readings.items() if name[0] == "1"}


def test_tensorboard_and_jsonl_hold_the_metrics(tmp_path):
    board, lines = TensorBoardOutput(tmp_path), JSONLOutput(tmp_path / "metrics.jsonl")
    for output in (board, lines):
        output(7, {"loss": 0.5, "odd": float("nan")})
    board.close()
    (event,) = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    assert (event.step, event.value) == (7, 0.5)
    assert lines.path.read_text() == '{"step": 7, "loss": 0.5, "odd": null}\n'
