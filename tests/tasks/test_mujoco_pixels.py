"""MuJoCo's frames on a machine with no screen. Each test needs a process of its own."""

import ctypes.util
import os
import subprocess
import sys

import pytest

START = """
import gc, os, sys
import rlyard
from rlyard.system.errors import UserError
from rlyard.tasks.gymnasium import rendering
from rlyard.tasks.gymnasium.config import GymnasiumConfig
from rlyard.tasks.gymnasium.task import GymnasiumTask

rendering._OSMESA_LIBRARIES = {osmesa!r}
if not {egl!r}:
    rendering._egl_starts = lambda: False
SIZE = dict(width=32, height=32)
TASKS = {{"InvertedPendulum-v5": SIZE, "dm_control/cartpole-balance-v0": dict(render_kwargs=SIZE)}}
BRIEF = dict(wrappers=[dict(TimeLimit=dict(max_episode_steps=2))])

def pixels(name):
    kwargs = TASKS[name] | dict(render_mode="rgb_array")
    config = GymnasiumConfig(kwargs=kwargs, wrappers=("AddRenderObservation",))
    return GymnasiumTask(name, config).make_copy("train")
"""
FRAMES = """
envs = {name: pixels(name) for name in TASKS}
frames = {name: env.reset(seed=0)[0] for name, env in envs.items()}
for ending in ("closed", "dropped"):
    other = pixels("InvertedPendulum-v5")
    assert (other.reset(seed=0)[0] == frames["InvertedPendulum-v5"]).all()
    if ending == "closed":
        other.close()
    other.unwrapped.cycle = other
    del other
    gc.collect()
    for name, env in envs.items():
        assert frames[name].shape == (32, 32, 3) and frames[name].std() > 5, name
        assert (env.reset(seed=0)[0] == frames[name]).all(), (name, ending)
for env in envs.values():
    env.close()
import triton
print(os.environ["MUJOCO_GL"])
"""
ERRORS = """
for name in TASKS:
    try:
        pixels(name)
    except UserError as error:
        print(error)
"""


def run(script, osmesa=(), egl=False):
    unset = ("DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM")
    done = subprocess.run(
        [sys.executable, "-c", START.format(osmesa=osmesa, egl=egl) + script],
        env={key: value for key, value in os.environ.items() if key not in unset},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.splitlines()


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="It needs libosmesa6.")
def test_osmesa_gives_frames_that_other_copies_and_triton_leave_alone():
    assert run(FRAMES, osmesa=("libOSMesa.so.8",), egl=True) == ["osmesa"]


@pytest.mark.system
@pytest.mark.skipif(not ctypes.util.find_library("EGL_mesa"), reason="It needs Mesa's EGL.")
def test_egl_draws_where_there_is_no_osmesa():
    assert run(FRAMES, egl=True) == ["egl"]


def test_without_a_renderer_the_error_names_the_package_and_states_still_work():
    states = "for name in TASKS: print(rlyard.make_env(name, **BRIEF).reset()[0] is None)"
    *errors, pendulum, cartpole = run(ERRORS + states)
    assert len(errors) == 2 and all("apt-get install libosmesa6" in each for each in errors)
    assert pendulum == cartpole == "False"


def test_an_environment_without_mujoco_chooses_no_renderer():
    assert run("rlyard.make_env('CartPole-v1'); print('MUJOCO_GL' in os.environ)") == ["False"]
