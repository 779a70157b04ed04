"""The network: a GPT over (return-to-go, state, action) tokens. Section 3 and Algorithm 1."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlyard.agents.dt.config import DecisionTransformerConfig
from rlyard.agents.dt.dropout import Dropout
from rlyard.learning.networks import Standardiser, mlp
from rlyard.learning.scaling import ActionScale, Interface, ObservationFeatures

STATE_TOKENS = slice(1, None, 3)


class Window(NamedTuple):
    """Consecutive steps, in the environment's own scales."""

    returns_to_go: Tensor  # (batch, time)
    observations: Tensor  # (batch, time, flat observation)
    actions: Tensor  # (batch, time, flat action); the last is never seen by its own prediction
    timesteps: Tensor  # (batch, time); -1 marks padding


class Memory:
    """One layer's keys and values for the tokens so far, so that acting needn't recompute them."""

    def __init__(self) -> None:
        self.keys_and_values: Tensor | None = None  # (2, batch, heads, tokens, head width)

    def extend(self, new: Tensor) -> Tensor:
        old = self.keys_and_values
        self.keys_and_values = new if old is None else torch.cat([old, new], dim=3)
        return self.keys_and_values


class Block(nn.Module):
    """A transformer block: pre-norm self-attention, and then an MLP."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mix = nn.Linear(width, width)
        self.mlp = mlp(width, [4 * width], width, activation=partial(nn.ReLU, inplace=True))
        self.dropout = Dropout(dropout)

    def forward(
        self, tokens: Tensor, visible: Tensor, keep: slice, memory: Memory | None
    ) -> Tensor:
        """Return the outputs of the tokens in `keep` alone. `visible` is (..., tokens, keys)."""
        normed = self.attention_norm(tokens)  # (batch, tokens, width)
        query = self.query(normed[:, keep]).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        pairs = self.key_value(normed).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        key, value = memory.extend(pairs) if memory else pairs
        attended = self._attend(query, key, value, visible[..., keep, :])
        tokens = self.dropout(self.mix(attended.transpose(1, 2).flatten(2)), onto=tokens[:, keep])
        # With no batch axis, the activation can work in place at no cost to autograd.
        changes = self.mlp(self.mlp_norm(tokens).flatten(0, 1)).view_as(tokens)
        return self.dropout(changes, onto=tokens)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor) -> Tensor:
        p = self.dropout.p if self.training else 0.0
        if not (p and query.is_cpu):
            return functional.scaled_dot_product_attention(query, key, value, visible, p)
        # On a CPU torch has no fused attention with dropout, and its fallback is slower than this.
        scores = (query * query.shape[-1] ** -0.5) @ key.contiguous().mT
        scores.detach().add_(torch.where(visible, 0.0, -torch.inf))  # Its slope is 1.
        return self.dropout(scores.softmax(-1)) @ value


class DecisionTransformer(nn.Module):
    """Predicts each step's action from the returns-to-go, states and actions before it."""

    def __init__(self, config: DecisionTransformerConfig, interface: Interface) -> None:
        super().__init__()
        assert config.horizon, "the trainer settles the horizon before it builds the model"
        self.config, self.interface, self.horizon = config, interface, config.horizon
        self.observation_features = ObservationFeatures(interface)
        self.action_scale = ActionScale(interface)
        self.standardise_return = Standardiser(1)
        self.standardise_action = Standardiser(self.action_scale.size)
        width = config.width
        self.embed_return = nn.Linear(1, width)
        self.embed_state = nn.Linear(self.observation_features.size, width)
        self.embed_action = nn.Linear(self.action_scale.size, width)
        self.embed_timestep = nn.Embedding(self.horizon, width)
        nn.init.normal_(self.embed_timestep.weight, std=0.02)
        self.input_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(
            Block(width, config.heads, config.dropout) for _ in range(config.layers)
        )
        self.predict_action = nn.Linear(width, self.action_scale.size)
        nn.init.normal_(self.predict_action.weight, std=0.002)
        nn.init.zeros_(self.predict_action.bias)

    def fit_scales(self, returns_to_go: Tensor, observations: Tensor, actions: Tensor) -> None:
        """Take the normalisation from the training data's steps."""
        self.observation_features.fit(observations)
        self.standardise_return.fit(returns_to_go[:, None])
        self.standardise_action.fit(self.action_scale.to_vector(actions))

    def forward(self, window: Window) -> Tensor:
        """Return each step's action in [-1, 1], or its logits, as (batch, time, action vector)."""
        tokens = self._embed(window)
        real = (window.timesteps >= 0).repeat_interleave(3, dim=1)  # (batch, tokens)
        everyone = torch.ones(real.shape[1], real.shape[1], dtype=torch.bool, device=real.device)
        # Padding sees itself, only so that its softmax has something to weigh.
        visible = (everyone.tril() & real[:, None, None, :]) | everyone.tril().triu()
        return self._predict(tokens, visible, STATE_TOKENS, [None] * len(self.blocks))

    def step(self, latest: Window, memories: list[Memory], real: Tensor | None = None) -> Tensor:
        """Return what `forward` gives for the last step, but compute only the new tokens.

        `latest` is the last two steps, or the first alone; `memories` holds all before them. `real`
        (batch, old and new tokens) is false for any padding.
        """
        tokens = self._embed(latest)[:, :-1][:, -3:]  # The last action, this return, this state.
        known = memories[0].keys_and_values
        new, old = tokens.shape[1], 0 if known is None else known.shape[3]
        visible = torch.ones(new, old + new, dtype=torch.bool, device=tokens.device).tril(old)
        if real is not None:  # Padding sees itself, as in `forward`.
            visible = (visible & real[:, None, None, :]) | visible.triu(old)
        return self._predict(tokens, visible, slice(-1, None), list(memories))[:, 0]

    def _embed(self, window: Window) -> Tensor:
        """Return the tokens, (batch, 3 * time, width), in the order R_1, s_1, a_1, R_2, ..."""
        returns = self.standardise_return(window.returns_to_go[..., None])
        actions = self.standardise_action(self.action_scale.to_vector(window.actions))
        tokens = torch.stack(
            [
                self.embed_return(returns),
                self.embed_state(self.observation_features(window.observations)),
                self.embed_action(actions),
            ],
            dim=2,
        )
        timesteps = self.embed_timestep(window.timesteps.clamp(0, self.horizon - 1))
        return self.dropout(self.input_norm((tokens + timesteps[:, :, None]).flatten(1, 2)))

    def _predict(
        self, tokens: Tensor, visible: Tensor, states: slice, memories: list[Memory | None]
    ) -> Tensor:
        for block, memory in zip(self.blocks, memories, strict=True):
            # Actions are read off the state tokens, so the last layer can skip the others.
            keep = states if block is self.blocks[-1] else slice(None)
            tokens = block(tokens, visible, keep, memory)
        prediction = self.predict_action(self.output_norm(tokens))
        return prediction.tanh() if self.action_scale.bounded else prediction


def action_loss(predicted: Tensor, taken: Tensor, real: Tensor, discrete: bool) -> Tensor:
    """Return the squared error or the cross-entropy, averaged over the steps that are real.

    `predicted` and `taken` are (batch, time, action vector), and `real` is (batch, time).
    """
    if discrete:
        errors = -(predicted.log_softmax(dim=-1) * taken).sum(dim=-1)
    else:
        errors = (predicted - taken).square().mean(dim=-1)
    return errors.where(real, 0).sum() / real.sum()
