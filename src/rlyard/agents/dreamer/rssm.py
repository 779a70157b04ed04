"""The recurrent state-space model: the first three lines of equation 1."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn

from rlyard.agents.dreamer.config import RSSMConfig
from rlyard.agents.dreamer.distributions import Categoricals, Gaussians
from rlyard.agents.dreamer.networks import GRUCell, mlp


class State(NamedTuple):
    """The model's latent state."""

    deterministic: Tensor  # h, and then any replayed observations: (..., deter + replayed)
    stochastic: Tensor  # z: (..., stoch * discrete)

    @property
    def features(self) -> Tensor:
        return torch.cat(self, -1)


def stack(states: list[State]) -> State:
    return State(*map(torch.stack, zip(*states, strict=True)))


class RSSM(nn.Module):
    """The recurrent state-space model.

    `replayed` observations are those that no action changes. They are inputs, as actions are.
    """

    def __init__(
        self,
        config: RSSMConfig,
        embedding_size: int,
        action_size: int,
        replayed_size: int = 0,
        unimix: bool = False,
    ) -> None:
        super().__init__()
        self.config, self._unimix, hidden = config, unimix, [config.hidden]
        self.deterministic_size = deterministic_size = config.deter + replayed_size
        self.stochastic_size = config.stoch * (config.discrete or 1)
        self.feature_size = deterministic_size + self.stochastic_size
        outputs = config.stoch * (config.discrete or 2)
        self.before_cell = mlp(
            self.stochastic_size + action_size + 2 * replayed_size, hidden, config
        )
        self.cell = GRUCell(config.hidden, config.deter)
        self.priors = nn.ModuleList(
            mlp(deterministic_size, hidden, config, outputs) for _ in range(config.ensemble)
        )
        read = embedding_size if config.absolute else deterministic_size + embedding_size
        self.representation = mlp(read, hidden, config, outputs)

    def initial(self, batch: int, device: torch.device) -> State:
        sizes = (self.deterministic_size, self.stochastic_size)
        return State(*(torch.zeros(batch, size, device=device) for size in sizes))

    def recur(self, state: State, action: Tensor, replayed: Tensor | None = None) -> Tensor:
        """Return the next deterministic state: the paper's recurrent model.

        `replayed` holds the observations of that next step.
        """
        if replayed is None:
            inputs = self.before_cell(torch.cat([state.stochastic, action], -1))
            return self.cell(inputs, state.deterministic)
        recurrent, before = state.deterministic.split([self.config.deter, replayed.shape[-1]], -1)
        inputs = self.before_cell(torch.cat([state.stochastic, action, before, replayed], -1))
        return torch.cat([self.cell(inputs, recurrent), replayed], -1)

    def prior(self, deterministic: Tensor, generator: Generator | None = None) -> Any:
        """Return the latent's distribution before the observation: the transition predictor."""
        member = 0
        if len(self.priors) > 1:
            device = generator.device if generator else "cpu"
            member = int(torch.randint(len(self.priors), (), generator=generator, device=device))
        return self._latent(self.priors[member](deterministic))

    def posterior(self, deterministic: Tensor, embedding: Tensor) -> Any:
        """Return the latent's distribution after the observation: the representation model."""
        read = embedding if self.config.absolute else torch.cat([deterministic, embedding], -1)
        return self._latent(self.representation(read))

    def _latent(self, outputs: Tensor) -> Categoricals | Gaussians:
        config = self.config
        if config.discrete:
            latent = Categoricals(outputs.float().unflatten(-1, (config.discrete, config.stoch)))
            return latent.with_unimix(config.unimix) if self._unimix else latent
        centre, raw = outputs.float().chunk(2, -1)
        if config.std_act == "softplus":
            return Gaussians(centre, nn.functional.softplus(raw) + config.min_std)
        ceiling = 2 if config.std_act == "sigmoid2" else 1
        return Gaussians(centre, ceiling * torch.sigmoid(raw / ceiling) + config.min_std)

    def observe(
        self,
        embeddings: Tensor,
        actions: Tensor,
        is_first: Tensor,
        generator: Generator | None = None,
        replayed: Tensor | None = None,
    ) -> tuple[State, Any]:
        """Return the states along (time, batch) sequences, and their posteriors.

        Action t is the one that led to observation t. At a first step the past is forgotten.
        """
        goes_on = (~is_first)[..., None].float()
        if self.config.absolute and replayed is None:
            return self._observe_at_once(embeddings, actions, goes_on, generator)
        state = self.initial(embeddings.shape[1], embeddings.device)
        # Skipping the steps with no restart saves a CPU some work, but would make a GPU wait.
        restarts = is_first.any(1).tolist() if is_first.is_cpu else [True] * len(is_first)
        states, posteriors = [], []
        for t, (embedding, action) in enumerate(zip(embeddings, actions * goes_on, strict=True)):
            if restarts[t]:
                state = State(*(part * goes_on[t] for part in state))
            deterministic = self.recur(state, action, None if replayed is None else replayed[t])
            posteriors.append(self.posterior(deterministic, embedding))
            states.append(state := State(deterministic, posteriors[-1].sample(generator)))
        return stack(states), type(posteriors[0])(*map(torch.stack, zip(*posteriors, strict=True)))

    def _observe_at_once(
        self, embeddings: Tensor, actions: Tensor, goes_on: Tensor, generator: Generator | None
    ) -> tuple[State, Any]:
        """Observe with posteriors that ignore the past, so that only the cell goes step by step."""
        posteriors = self._latent(self.representation(embeddings))
        stochastic = posteriors.sample(generator)
        before = torch.cat([torch.zeros_like(stochastic[:1]), stochastic[:-1]])
        inputs = self.before_cell(torch.cat([before, actions], -1) * goes_on)
        return State(self.cell.run(inputs, goes_on), stochastic), posteriors

    def imagine(
        self,
        state: State,
        action: Tensor,
        generator: Generator | None = None,
        replayed: Tensor | None = None,
    ) -> State:
        """Return the next state, drawn from the prior. Only replayed observations are used."""
        deterministic = self.recur(state, action, replayed)
        return State(deterministic, self.prior(deterministic, generator).sample(generator))
