"""Real key events in a real window, on a virtual screen."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import configure, start_command, wait_for

import mahrl
from mahrl.demos.keyboard import Controls, Keyboard
from mahrl.demos.recorder import Recorder


@pytest.fixture
def display(monkeypatch):
    """A virtual screen, and a function that works its real keyboard."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True
    ) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")

        def xdotool(*words, window="mahrl demos"):
            focus = [
                "search",
                "--sync",
                "--onlyvisible",
                "--name",
                f"^{window}$",
                "windowfocus",
                "--sync",
            ]
            subprocess.run(["xdotool", *focus], check=True, timeout=100)
            subprocess.run(["xdotool", *words], check=True)

        yield xdotool
        server.terminate()


def test_a_person_plays_the_maze_key_by_key(display):
    # Compile the kernels first: keys pressed during that would fall into one step.
    recorder = Recorder(configure("key_door_a3c").domain, "")
    next(recorder.played(Keyboard(recorder.spec, Controls(), {}), np.uint64([0])))
    recording = start_command(
        "demos", "record", "key_door", "domain.maze=[KSDT]", "--out", "shown", "--episodes", "3"
    )
    for key in ("Up", "Left", "Right", "Right", "Right", "Down", "Escape"):
        display("key", key)
        time.sleep(1.5 if key == "Up" else 0.5)
    assert recording.communicate(timeout=60)[0].startswith("Recorded 2 of 3")
    shown = mahrl.Demonstrations("shown")
    assert shown.read(0).frames["actions"].ravel().tolist() == [0, 3, 1, 1, 1]
    rows = [(row["source"], row["return"], row["finished"]) for row in shown.catalogue()]
    assert rows == [("keyboard", 7, True), ("keyboard", 0, False)]


def test_held_keys_steer_an_atari_game_and_a_kill_loses_only_the_last_moments(display):
    recording = start_command("demos", "record", "pong_a3c", "--out", "shown", "--fps", "20")
    display("keydown", "Left", "keydown", "space")
    wait_for(Path("shown/episode_00000.safetensors").exists)
    os.kill(recording.pid, signal.SIGKILL), recording.communicate()
    episode = mahrl.Demonstrations("shown").read(0)
    assert not episode.finished
    assert episode.frames["actions"][-1].item() == 5  # LEFTFIRE
    assert len(episode.frames["actions"]) <= 20 * episode.seconds + 2
    assert episode.frames["truncated"][-1].item()


def test_the_keyboard_steers_one_rover_agent_until_the_time_limit(display):
    options = "--agent", "uav_1", "--seconds", "1", "--fps", "10"
    recording = start_command("demos", "record", "rover", "--out", "shown", *options)
    display("keydown", "Up")
    assert recording.wait(100) == 0, recording.communicate()
    actions = mahrl.Demonstrations("shown").read(0).frames["actions"]
    assert 0 < len(actions) <= 11
    assert (actions[:, 1] == [0, 1]).all()
    assert (actions[:, 0] != [0, 1]).any()


def test_render_opens_a_window_that_escape_closes(display, small_run):
    rendering = start_command("render", str(small_run.path))
    display("key", "Escape", window="mahrl")
    assert rendering.wait(60) == 0, rendering.communicate()
