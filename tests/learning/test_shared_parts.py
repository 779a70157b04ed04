"""The parts that algorithms share: their variants, counters, optimiser step and search."""

import numpy as np
import pytest
import torch

from rlyard.agents.apg.descent import Descent
from rlyard.agents.registry import find_algorithm
from rlyard.agents.rules.cross_entropy import CrossEntropySearch, SearchConfig
from rlyard.learning.fit import fit
from rlyard.learning.trainer import Trainer
from rlyard.tasks.loading import task_kinds


@pytest.mark.parametrize(
    ("name", "kind", "variant"),
    [
        ("apg", "district", "apg"),
        ("apg", "site", "site_apg"),
        ("apg", "heat", "heat_apg"),
        ("apg", "gymnasium", "apg"),  # No variant suits, so it is skipped under its own name.
        ("mpc", "site", "site_mpc"),
        ("hourly_rule", "site", "site_rule"),
        ("hourly_rule", "heat", "tuned_thermostat"),
        ("dt", "site", "dt"),
    ],
)
def test_a_task_gets_its_variant_which_keeps_its_stored_name(name, kind, variant):
    chosen = find_algorithm(name).for_task(task_kinds()[kind])
    assert chosen is find_algorithm(variant)
    assert (chosen.variant_of or chosen.name) == name


class Counting(Trainer):
    def __init__(self, total):
        super().__init__()
        self.total, self.networks, self.steps_taken = total, torch.nn.Linear(1, 1), 0

    def step(self):
        self.position, self.env_steps = self.position + 1, self.env_steps + 10
        self.steps_taken += 1
        return {}

    def current_policy(self):
        return None


def test_a_trainer_s_counters_resume_with_no_code_of_its_own(tmp_path):
    fit(Counting(3), checkpoint=tmp_path / "checkpoint")
    fit(resumed := Counting(5), checkpoint=tmp_path / "checkpoint")
    assert (resumed.position, resumed.env_steps, resumed.steps_taken) == (5, 50, 2)


def test_apg_s_step_warms_up_decays_and_clips():
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    descent = Descent(
        network=network,
        optimizers={"plain": torch.optim.SGD(network.parameters())},
        learning_rate=2.0,
        updates=10,
        warm_up_updates=2,
        decay_share=0.5,
        max_gradient_norm=1.0,
        rate_shares={"plain": 0.5},
    )
    assert [descent.rate_after(done) for done in (0, 1, 5, 9)] == pytest.approx([1, 2, 2, 0.4])
    descent.set_rate(updates_done=0)
    assert descent.step(3 * network.weight.sum()) == 3
    assert network.weight.item() == pytest.approx(-0.5, abs=1e-5)


def test_the_elite_s_spread_is_measured_from_the_old_mean():
    class Search(CrossEntropySearch):
        step = current_policy = None

    search = Search(SearchConfig(population=4), np.random.default_rng(0), np.zeros(1), np.ones(1))
    candidates, costs = np.array([[9.0], [1.0], [-9.0], [7.0]]), np.array([3, 0, 2, 1])
    np.testing.assert_allclose(search.fit_elite(candidates, costs), [[4], [5]])
