"""BenchMARL's MAPPO on VMAS. Prints its frames/s after the first batch, and its last return.

python benchmarl_mappo.py ENVS BATCHES [TASK RATE]
"""

import json
import sys
import tempfile
import time

from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torch import nn

FRAMES = 40_000


class Stopwatch(Callback):
    def __init__(self):
        super().__init__()
        self.times = []

    def on_batch_collected(self, batch):
        returns = batch["next", "agents", "episode_reward"][batch["next", "done"][..., 0]]
        self.score = returns.mean().item()

    def on_train_end(self, training_td, group):
        self.times.append(time.perf_counter())


def main(envs: int, batches: int, task: str = "SIMPLE_SPREAD", rate: str = "5e-5") -> None:
    config, stopwatch = ExperimentConfig.get_from_yaml(), Stopwatch()
    config.on_policy_collected_frames_per_batch, config.on_policy_n_envs_per_worker = FRAMES, envs
    config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size = 4, 4000
    config.max_n_frames, config.loggers = FRAMES * (batches + 1), []
    config.lr = float(rate)
    config.evaluation = config.render = config.create_json = False
    network = MlpConfig(num_cells=[64, 64], layer_class=nn.Linear, activation_class=nn.ReLU)
    with tempfile.TemporaryDirectory() as config.save_folder:
        Experiment(
            task=VmasTask[task].get_from_yaml(),
            algorithm_config=MappoConfig.get_from_yaml(),
            model_config=network,
            critic_model_config=network,
            seed=0,
            config=config,
            callbacks=[stopwatch],
        ).run()
    seconds = stopwatch.times[-1] - stopwatch.times[0]
    print(json.dumps({"rate": FRAMES * batches / seconds, "return": stopwatch.score}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
