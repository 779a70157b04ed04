import math

import pytest
import torch
from scipy import stats

from rlyard.agents.dreamer.config import KLConfig
from rlyard.agents.dreamer.distributions import Categoricals, Gaussians, TruncatedNormal
from rlyard.agents.dreamer.losses import balanced_kl, lambda_returns

REWARDS, VALUES = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([10.0, 20.0, 30.0])


@pytest.mark.parametrize(
    ("mix", "discounts", "expected"),
    [
        (0.0, [0.5, 0.5, 0.5], [6, 12, 18]),  # One step, then the critic.
        (1.0, [0.5, 0.5, 0.5], [6.5, 11, 18]),  # 3 + 15, 2 + 9, 1 + 5.5
        (0.5, [0.5, 0.5, 0.5], [6.375, 11.5, 18]),  # 2 + (10 + 9) / 2, 1 + (5 + 5.75) / 2
        (0.5, [0.5, 0.0, 0.5], [4, 2, 18]),  # Nothing crosses an end.
    ],
)
def test_lambda_returns_against_worked_values(mix, discounts, expected):
    assert lambda_returns(REWARDS, torch.tensor(discounts), VALUES, mix).tolist() == expected


def coins(*heads):
    """A batch of single variables with two classes."""
    logits = torch.tensor([[[p], [1 - p]] for p in heads]).log().requires_grad_()
    return Categoricals(logits)


def test_kl_balancing_against_worked_values():
    posterior, prior = coins(0.8), coins(0.5)
    loss, nats = balanced_kl(posterior, prior, KLConfig(balance=0.8))
    kl = 0.8 * math.log(1.6) + 0.2 * math.log(0.4)
    assert loss.item() == pytest.approx(kl) == nats.item()
    loss.backward()
    # For a logit of the prior the full gradient is p - q, and for the posterior q (log q/p - KL).
    assert prior.logits.grad[0, 0].item() == pytest.approx(0.8 * (0.5 - 0.8))
    assert posterior.logits.grad[0, 0].item() == pytest.approx(0.2 * 0.8 * (math.log(1.6) - kl))
    forward, _ = balanced_kl(posterior, prior, KLConfig(forward=True))
    assert forward.item() == pytest.approx(0.5 * math.log(0.5 / 0.8) + 0.5 * math.log(0.5 / 0.2))


@pytest.mark.parametrize(("free_avg", "expected"), [(True, 0.15), (False, (0.19274 + 0.15) / 2)])
def test_free_nats_stop_the_gradient(free_avg, expected):
    posterior, prior = coins(0.8, 0.55), coins(0.5, 0.5)  # 0.193 and 0.005 nats
    loss, _ = balanced_kl(posterior, prior, KLConfig(free=0.15, free_avg=free_avg))
    loss.backward()
    assert loss.item() == pytest.approx(expected, abs=1e-5)
    assert prior.logits.grad[:, 0, 0].bool().tolist() == [not free_avg, False]


def test_a_categorical_sample_is_one_hot_with_the_gradient_of_the_probabilities():
    logits = torch.tensor([[0.1, 0.6], [0.2, 0.3], [0.7, 0.1]]).log().requires_grad_()
    samples = Categoricals(logits.expand(20_000, 3, 2)).sample(torch.Generator().manual_seed(0))
    samples = samples.unflatten(-1, (3, 2))
    assert torch.allclose(samples, samples.round(), atol=1e-6) and (samples.sum(1) > 0.99).all()
    assert torch.allclose(samples.mean(0), logits.exp(), atol=0.01)
    samples[0, 2, 0].backward()
    assert logits.grad[:, 0].tolist() == pytest.approx([-0.07, -0.14, 0.21])


@pytest.mark.parametrize(("centre", "deviation"), [(0.0, 2.0), (0.9, 0.3), (-1.0, 0.02)])
def test_the_truncated_normal_agrees_with_scipy(centre, deviation):
    ours = TruncatedNormal(torch.full((5000, 1), centre), torch.full((5000, 1), deviation))
    ends = ((end - centre) / deviation for end in (-1, 1))
    theirs = stats.truncnorm(*ends, centre, deviation)
    samples = ours.sample(torch.Generator().manual_seed(0))
    assert stats.kstest(samples[:, 0], theirs.cdf).pvalue > 0.01
    logs = theirs.logpdf(samples[:, 0])
    assert ours.log_prob(samples).numpy() == pytest.approx(logs, abs=1e-3)
    assert ours.entropy()[0].item() == pytest.approx(
        theirs.expect(lambda x: -theirs.logpdf(x)), 1e-3
    )


def test_gaussian_latents_agree_with_torch():
    one, other = (Gaussians(*torch.tensor(each)) for each in ([[0.0], [0.5]], [[1.0], [2.0]]))
    normals = [torch.distributions.Normal(*each) for each in (one, other)]
    assert one.kl(other).item() == pytest.approx(torch.distributions.kl_divergence(*normals).item())
    assert one.entropy().item() == pytest.approx(normals[0].entropy().item())
