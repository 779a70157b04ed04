from types import SimpleNamespace

import pynvml
import pytest

from rlyard.compat.tf_agents import configure_gpu, get_system_telemetry


def test_the_device_is_named(capsys):
    configure_gpu()
    assert capsys.readouterr().out.startswith("TensorFlow ")


def test_the_telemetry_has_the_gpu_s_readings_only_with_a_gpu(monkeypatch):
    def no_driver():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", no_driver)
    readings = get_system_telemetry()
    assert readings.keys() == {"system/ram_percent", "system/cpu_percent"}
    assert 0 < readings["system/ram_percent"] < 100
    driver = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUtilizationRates": lambda gpu: SimpleNamespace(gpu=70),
        "nvmlDeviceGetTemperature": lambda gpu, sensor: 61,
        "nvmlDeviceGetMemoryInfo": lambda gpu: SimpleNamespace(used=2, total=8),
    }
    for name, function in driver.items():
        monkeypatch.setattr(pynvml, name, function)
    wanted = {"gpu_utilization": 70, "gpu_temperature_c": 61, "gpu_memory_percent": 25}
    readings = get_system_telemetry()
    assert {name: readings[f"hardware/{name}"] for name in wanted} == pytest.approx(wanted)
