"""The world model: the RSSM between an encoder and its predictors. Equations 1 and 2."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlyard.agents.dreamer.config import DreamerConfig
from rlyard.agents.dreamer.distributions import TwoHot, UnitNormal, scalar, symlog
from rlyard.agents.dreamer.losses import balanced_kl
from rlyard.agents.dreamer.networks import ConvDecoder, ConvEncoder, head, mlp, scalar_head
from rlyard.agents.dreamer.rssm import RSSM, State
from rlyard.agents.dreamer.spaces import Observations
from rlyard.learning.networks import Standardiser
from rlyard.learning.scaling import Actions, ActionScale, ObservationFeatures

# Sequences from the replay, each entry (time, batch, ...). `action` and `reward` at t are those
# that led to the observation at t.
Batch = Mapping[str, Tensor]
_CLIPS: dict[str, Any] = {"identity": torch.clone, "sign": torch.sign, "tanh": torch.tanh}


class Observed(NamedTuple):
    """What the world model inferred from a batch of real sequences."""

    states: State  # (time, batch, ...)
    embeddings: Tensor
    kl: Tensor
    features: Tensor  # The states' features. Only these pass gradients back to the model.


class WorldModel(nn.Module):
    """Learns to predict observations, rewards and the ends of episodes from a latent state."""

    def __init__(self, config: DreamerConfig, observations: Observations, actions: Actions) -> None:
        super().__init__()
        self.config, self.observations, self.actions = config, observations, actions
        self.action_scale = ActionScale(actions)
        self.standardise_action = Standardiser(self.action_scale.size)
        # A list, since a user's key need not be a legal name for a module.
        self.vector_features = nn.ModuleList(
            map(ObservationFeatures, observations.vectors.values())
        )
        self.features_of: dict[str, ObservationFeatures] = dict(
            zip(observations.vectors, self.vector_features, strict=True)  # type: ignore[arg-type]
        )
        replayed = observations.replayed
        self.replayed_features = ObservationFeatures(replayed) if replayed else None
        self._sizes = {key: features.size for key, features in self.features_of.items()}
        self._sizes |= {key: shape[-1] for key, shape in observations.images.items()}

        encoder, decoder, embedding_size = config.encoder, config.decoder, 0
        self._encoded, self._decoded = map(observations.keys_for, (encoder, decoder))
        self.encoders, self.decoders = nn.ModuleList(), nn.ModuleList()
        vector_size, channels = (sum(map(self._sizes.__getitem__, keys)) for keys in self._encoded)
        if vector_size:
            self.encoders.append(mlp(vector_size, encoder.mlp_layers, encoder))
            embedding_size += (vector_size, *encoder.mlp_layers)[-1]
        if channels:
            self.encoders.append(cnn := ConvEncoder((*config.render_size, channels), encoder))
            embedding_size += cnn.size
        self.embedding_size = embedding_size
        replayed_size = self.replayed_features.size if self.replayed_features else 0
        self.rssm = RSSM(
            config.rssm, embedding_size, self.action_scale.size, replayed_size, config.version == 3
        )
        size = self.rssm.feature_size
        vector_size, channels = (sum(map(self._sizes.__getitem__, keys)) for keys in self._decoded)
        if vector_size:
            self.decoders.append(mlp(size, decoder.mlp_layers, decoder, vector_size))
        if channels:
            self.decoders.append(ConvDecoder(size, (*config.render_size, channels), decoder))
        inputs = {"state": size, "deterministic": self.rssm.deterministic_size}
        rewards, ends = config.reward_head, config.discount_head
        inputs["auto"] = inputs["state" if actions.action_choices else "deterministic"]
        self._reward_inputs, self._discount_inputs = inputs[rewards.reads], inputs[ends.reads]
        self.reward_head = scalar_head(self._reward_inputs, rewards, config)
        self.discount_head = head(self._discount_inputs, ends, 1) if config.pred_discount else None

    @property
    def device(self) -> torch.device:
        return self.action_scale.centre.device

    def scaled(self, observations: Batch) -> dict[str, Tensor]:
        """Return the observations in the units that the encoder reads and the decoder predicts."""
        scaled = {key: features(observations[key]) for key, features in self.features_of.items()}
        if self.config.version == 3:
            scaled = {key: symlog(values) for key, values in scaled.items()}
        for key in self.observations.images:
            image = observations[key]
            scaled[key] = (image / 255 if image.dtype == torch.uint8 else image) - 0.5
        return scaled

    def replayed(self, observations: Batch) -> Tensor | None:
        """Return the scaled observations that the model is always given and never predicts."""
        if self.replayed_features is None:
            return None
        return self.replayed_features(observations["vector"])

    def encode(self, scaled: Batch) -> Tensor:
        groups = [torch.cat([scaled[key] for key in keys], -1) for keys in self._encoded if keys]
        parts = [encoder(group) for encoder, group in zip(self.encoders, groups, strict=True)]
        return torch.cat(parts, -1).float()

    def decode(self, features: Tensor) -> dict[str, Tensor]:
        decoded: dict[str, Tensor] = {}
        for decoder, keys in zip(self.decoders, filter(None, self._decoded), strict=True):
            parts = decoder(features).float().split([self._sizes[key] for key in keys], -1)
            decoded |= dict(zip(keys, parts, strict=True))
        return decoded

    def reward(self, features: Tensor) -> Tensor:
        return self._rewards(features).prediction()

    def _rewards(self, features: Tensor) -> UnitNormal | TwoHot:
        return scalar(self.reward_head(_first(features, self._reward_inputs)))

    def clipped(self, rewards: Tensor) -> Tensor:
        return _CLIPS[self.config.clip_rewards](rewards)

    def goes_on(self, features: Tensor) -> Tensor:
        """Return the probability that the episode has not ended in this state."""
        if self.discount_head is None:
            return torch.ones_like(features[..., 0])
        return self.discount_head(_first(features, self._discount_inputs))[..., 0].float().sigmoid()

    def observe(
        self, batch: Batch, scaled: Batch, generator: torch.Generator | None = None
    ) -> tuple[State, Any, Tensor]:
        """Return the states, their posteriors, and the observations' embeddings."""
        embeddings, actions = self.encode(scaled), self.standardise_action(batch["action"])
        is_first, replayed = batch["is_first"], self.replayed(batch)
        return *self.rssm.observe(embeddings, actions, is_first, generator, replayed), embeddings

    def imagine(
        self,
        state: State,
        action: Tensor,
        generator: torch.Generator | None = None,
        replayed: Tensor | None = None,
    ) -> State:
        return self.rssm.imagine(state, self.standardise_action(action), generator, replayed)

    def loss(self, batch: Batch) -> tuple[Tensor, Observed, dict[str, Tensor]]:
        """Return the loss of equation 2, the inferred states, and metrics.

        Version 2's predictors are Gaussians of unit variance, whose loss is half the squared
        error. Version 3 takes the whole of it.
        """
        config, scaled = self.config, self.scaled(batch)
        states, posterior, embeddings = self.observe(batch, scaled)
        prior, is_unseen = self.rssm.prior(states.deterministic), batch.get("is_unseen")
        if is_unseen is not None:
            # With no observation, the prior is all that is known. Such a row ends its sequence,
            # and teaches only the reward and the end.
            pairs = zip(prior, posterior, strict=True)
            posterior = type(posterior)(*(_choose(is_unseen, *pair) for pair in pairs))
            stochastic = _choose(is_unseen, prior.sample(), states.stochastic)
            states = State(states.deterministic, stochastic)
        features = states.features

        def seen_only(errors: Tensor) -> Tensor:
            return errors if is_unseen is None else errors * ~is_unseen

        def input_of(name: str) -> Tensor:
            return features if name in config.grad_heads else features.detach()

        share = 0.5 if config.version == 2 else 1.0
        losses = {
            key: share * seen_only((mean - scaled[key]).square().flatten(2).sum(-1)).mean()
            for key, mean in self.decode(input_of("decoder")).items()
        }
        errors = self._rewards(input_of("reward")).loss(self.clipped(batch["reward"]))
        # The model has not seen what led to a first step, so it can't know that step's reward.
        own = {"reward": (errors * ~batch["is_first"]).mean()}
        if self.discount_head is not None:
            read = _first(input_of("discount"), self._discount_inputs)
            logits = self.discount_head(read)[..., 0].float()
            goes_on = (~batch["is_terminal"]).float()
            own["discount"] = functional.binary_cross_entropy_with_logits(logits, goes_on)
        own["kl"], kl = balanced_kl(posterior, prior, config.kl)
        scales = config.loss_scales
        terms = [loss * self._weight_of(key) for key, loss in losses.items()]
        total = torch.stack(terms + [getattr(scales, name) * own[name] for name in own]).sum()

        metrics = {f"{name}_loss": loss for name, loss in (losses | own).items()}
        with torch.no_grad():
            metrics["model_kl"] = kl.mean()
            metrics["prior_ent"] = prior.entropy().mean()
            metrics["post_ent"] = posterior.entropy().mean()
        detached = State(*(part.detach() for part in states))
        return total, Observed(detached, embeddings.detach(), kl, features), metrics

    def _weight_of(self, key: str) -> float:
        """Return the weight of an observation's reconstruction in the loss."""
        scales = self.config.loss_scales
        own = scales.proprio if key == "proprio" else 1.0
        return own * scales.vector if key in self.observations.vectors else own


def _first(features: Tensor, count: int) -> Tensor:
    """Return the first `count` features. Those of the deterministic state come first."""
    return features if count == features.shape[-1] else features[..., :count].contiguous()


def _choose(where: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """Choose between two (time, batch, ...) tensors by a (time, batch) mask."""
    return chosen.where(where.reshape(*where.shape, *[1] * (chosen.ndim - 2)), otherwise)
