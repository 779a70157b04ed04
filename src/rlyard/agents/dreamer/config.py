"""Dreamer's settings. Names and defaults are those of the package dreamerv2, release 2.2.0."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from rlyard.agents.dreamer.named_settings import starting_values
from rlyard.system.settings import Settings
from rlyard.system.settings import merged as merged


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"should be a regular expression ({error})") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]
Count = Annotated[int, Field(ge=1)]


class Layers(Settings):
    act: Literal["elu", "relu", "silu", "swish", "gelu", "tanh", "mish", "none"] = "elu"
    norm: Literal["none", "layer"] = "none"


class RSSMConfig(Layers):
    ensemble: int = Field(default=1, ge=1)  # Priors. One is drawn for each use.
    hidden: int = Field(default=1024, ge=1)
    deter: int = Field(default=1024, ge=1)
    stoch: int = Field(default=32, ge=1)
    discrete: int = Field(default=32, ge=0)  # Classes of each latent variable. 0: Gaussian latents.
    std_act: Literal["softplus", "sigmoid", "sigmoid2"] = "sigmoid2"
    min_std: float = Field(default=0.1, gt=0)
    unimix: float = Field(default=0.01, gt=0, lt=1)  # Version 3's uniform share in each variable.
    absolute: bool = False  # True: the posterior reads the observation alone, and not the past.


class EncoderConfig(Layers):
    mlp_keys: Pattern = ".*"
    cnn_keys: Pattern = ".*"
    cnn_depth: int = Field(default=48, ge=1)
    cnn_kernels: tuple[Count, ...] = Field(default=(4, 4, 4, 4), min_length=1)
    mlp_layers: tuple[Count, ...] = (400, 400, 400, 400)


class DecoderConfig(EncoderConfig):
    cnn_kernels: tuple[Count, ...] = Field(default=(5, 5, 6, 6), min_length=1)


class Head(Layers):
    layers: int = Field(default=4, ge=0)
    units: int = Field(default=400, ge=1)


class RegressionHead(Head):
    dist: Literal["mse"] = "mse"


class RewardHead(RegressionHead):
    # `deterministic` predicts a reward from the last state and action, before the latent is drawn.
    # `auto` is `deterministic` for continuous actions, and otherwise `state`.
    reads: Literal["state", "deterministic", "auto"] = "state"


class BinaryHead(Head):
    dist: Literal["binary"] = "binary"
    reads: Literal["state", "deterministic", "auto"] = "state"  # As for the reward.


class ActorConfig(Head):
    dist: Literal["auto", "onehot", "trunc_normal"] = "auto"
    min_std: float = Field(default=0.1, gt=0)
    init_std: float = 0.0  # Shifts the deviation's logit: -4 starts it near 0.25, and 0 near 1.


class LossScales(Settings):
    kl: float = Field(default=1.0, ge=0)
    reward: float = Field(default=1.0, ge=0)
    discount: float = Field(default=1.0, ge=0)
    proprio: float = Field(default=1.0, ge=0)  # For the observation of that name.
    vector: float = Field(default=1.0, ge=0)  # For every observation that is not an image.
    replay_critic: float = Field(default=0.0, ge=0)  # For the critic's loss on real sequences.


class KLConfig(Settings):
    free: float = Field(default=0.0, ge=0)
    forward: bool = False
    balance: float = Field(default=0.8, ge=0, le=1)
    free_avg: bool = True
    free_prior: bool = True  # False: the prior learns from every step, and not only above `free`.


class OptimizerConfig(Settings):
    opt: Literal["adam", "nadam", "adamax", "sgd", "momentum", "muon"] = "adam"
    lr: float = Field(gt=0, le=1)
    eps: float = Field(default=1e-5, gt=0)
    clip: float = Field(default=100.0, ge=0)  # 0: no clipping.
    wd: float = Field(default=1e-6, ge=0, lt=1)


class RewardNorm(Settings):
    momentum: float = Field(default=1.0, ge=0, le=1)  # 1 leaves only the scale.
    scale: float = Field(default=1.0, gt=0)
    eps: float = Field(default=1e-8, gt=0)


class ReplayConfig(Settings):
    capacity: int = Field(default=2_000_000, ge=0)  # Steps. 0: no limit.
    ongoing: bool = False
    minlen: int = Field(default=50, ge=1)
    maxlen: int = Field(default=50, ge=0)  # 0: as long as a sequence.
    prioritize_ends: bool = True
    piece: int = Field(default=1000, ge=1)  # Longer episodes are stored in pieces of this length.
    online_share: float = Field(default=0.0, ge=0, le=1)  # Minimum share of online episodes.
    by_length: bool = False  # Draw each step equally often, and not each episode.
    # With `by_length`, this share of the sequences is drawn from the newest tenth of the steps.
    recent_share: float = Field(default=0.0, ge=0, le=1)


class BatchShape(Settings):
    batch: int = Field(default=16, ge=1)
    length: int = Field(default=50, ge=2)


_FEWEST_STARTS = 4
_RATES = {"model_opt": 1e-4, "actor_opt": 8e-5, "critic_opt": 2e-4, "expl_opt": 3e-4}


class DreamerConfig(Settings):
    """Dreamer's settings.

    A missing key comes from the named `setting` of the `version`, and otherwise from the defaults
    here.
    """

    version: Literal[2, 3] = 2
    setting: Literal["defaults", "paper", "small", "small_pixels"] = "defaults"

    # The loop. A step is one decision in one stream.
    steps: int = Field(default=100_000_000, ge=0)  # Online, the random ones included.
    prefill: int = Field(default=10_000, ge=0)
    environments: int = Field(default=1, ge=1)  # Copies that are played side by side.
    pretrain: int = Field(default=1, ge=0)
    train_every: int = Field(default=5, ge=0)  # For each `…_every`, 0 is never.
    train_steps: int = Field(default=1, ge=0)
    # Every learning rate falls linearly to this share of itself over the second half of training.
    final_lr_share: float = Field(default=1.0, ge=0, le=1)
    log_every: int = Field(default=10_000, ge=0)
    eval_every: int = Field(default=100_000, ge=0)
    eval_eps: int = Field(default=1, ge=0)
    action_repeat: int = Field(default=1, ge=1)
    time_limit: int = Field(default=0, ge=0)
    replay: ReplayConfig = ReplayConfig()
    dataset: BatchShape = BatchShape()
    log_keys_video: tuple[str, ...] = ("image",)
    log_keys_sum: Pattern = "^$"
    log_keys_mean: Pattern = "^$"
    log_keys_max: Pattern = "^$"
    precision: Literal[16, 32] = 16  # On CUDA. The CPU always uses 32.

    # What the networks are given.
    render_size: tuple[Count, Count] = (64, 64)
    shrink_images: bool = False  # True: small images get 16 by 16, and not `render_size`.
    observations: tuple[str, ...] | None = Field(default=None, min_length=1)  # None: all.
    # The observations that actions change. Imagination replays the others. None: all.
    predicted: tuple[str, ...] | None = Field(default=None, min_length=1)
    standardise: bool = False
    clip_rewards: Literal["identity", "sign", "tanh"] = "tanh"

    # The world model.
    rssm: RSSMConfig = RSSMConfig()
    # True: a task with few distinct observations gets one categorical latent, whatever `rssm` says.
    tabular_latent: bool = False
    encoder: EncoderConfig = EncoderConfig()
    decoder: DecoderConfig = DecoderConfig()
    reward_head: RewardHead = RewardHead()
    discount_head: BinaryHead = BinaryHead()
    bins: int = Field(default=255, ge=3)  # Of version 3's rewards and values.
    pred_discount: bool = True
    grad_heads: tuple[Literal["decoder", "reward", "discount"], ...] = (
        *("decoder", "reward", "discount"),
    )
    loss_scales: LossScales = LossScales()
    kl: KLConfig = KLConfig()
    model_opt: OptimizerConfig = OptimizerConfig(lr=_RATES["model_opt"])

    # The actor and the critic.
    actor: ActorConfig = ActorConfig()
    critic: RegressionHead = RegressionHead()
    actor_opt: OptimizerConfig = OptimizerConfig(lr=_RATES["actor_opt"])
    critic_opt: OptimizerConfig = OptimizerConfig(lr=_RATES["critic_opt"])
    discount: float = Field(default=0.99, gt=0, le=1)
    discount_lambda: float = Field(default=0.95, ge=0, le=1)
    imag_horizon: int = Field(default=15, ge=1)
    imag_starts: int = Field(default=0, ge=0)  # A batch's states to imagine from. 0: all.
    # Where observations change slowly, imagine this many times as far, from as many times fewer.
    imag_stretch: int = Field(default=1, ge=1)
    discount_start: float | None = Field(default=None, gt=0, lt=1)
    actor_grad: Literal["auto", "reinforce", "dynamics", "both"] = "auto"
    actor_grad_mix: float = Field(default=0.1, ge=0, le=1)  # The dynamics' share in `both`.
    actor_returns: Literal["all", "first"] = "all"  # The returns that the actor maximises.
    actor_ent: float = Field(default=2e-3, ge=0)
    # The entropy bonus starts at this multiple of `actor_ent`, and is down to it by half-way.
    actor_ent_start: float = Field(default=1.0, ge=1)
    actor_ent_discrete: float = Field(default=1.0, gt=0)  # The last multiple, for such actions.
    actor_ent_floor: float = Field(default=0.0, ge=0, lt=1)  # A share of the discrete actions.
    actor_warmup: int = Field(default=0, ge=0)  # Updates until the actor learns at its full rate.
    value_norm: bool = False  # True: the critic predicts one standardised number, and not bins.
    slow_target: bool = True
    slow_target_update: int = Field(default=100, ge=1)
    slow_target_fraction: float = Field(default=1.0, gt=0, le=1)
    slow_baseline: bool = True
    reward_norm: RewardNorm = RewardNorm()
    eval_state_mean: bool = False
    eval_noise: float = Field(default=0.0, ge=0)

    # Exploration.
    expl_behavior: Literal["greedy", "random", "Random", "Plan2Explore", "ModelLoss"] = "greedy"
    expl_until: int = Field(default=0, ge=0)  # 0: for ever.
    # Explore only until the replay holds this many steps that show what to do. 0: `expl_until`.
    expl_until_found: int = Field(default=0, ge=0)
    expl_noise: float = Field(default=0.0, ge=0)
    expl_intr_scale: float = 1.0
    expl_extr_scale: float = 0.0
    expl_opt: OptimizerConfig = OptimizerConfig(lr=_RATES["expl_opt"])
    expl_head: RegressionHead = RegressionHead()
    expl_reward_norm: RewardNorm = RewardNorm()
    expl_model_loss: Literal["kl"] = "kl"
    disag_target: Literal["stoch", "deter", "feat", "embed"] = "stoch"
    disag_log: bool = False
    disag_models: int = Field(default=10, ge=2)
    disag_offset: int = Field(default=1, ge=0)
    disag_action_cond: bool = True

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_setting(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        rates = {name: {"lr": rate} for name, rate in _RATES.items()}
        named = starting_values(str(values.get("setting")), str(values.get("version")) == "3")
        return merged(merged(rates, named), values)

    @model_validator(mode="after")
    def _lengths_fit(self) -> Self:
        if self.disag_offset >= self.dataset.length:
            raise ValueError("disag_offset must be below dataset.length")
        if 0 < self.replay.maxlen < self.replay.minlen:
            raise ValueError("replay.minlen must not be above replay.maxlen")
        return self

    def stretched(self) -> DreamerConfig:
        """Return these settings with `imag_stretch` applied. An update imagines as many steps."""
        times, starts = self.imag_stretch, self.dataset.batch * self.dataset.length
        changes = {
            "imag_horizon": self.imag_horizon * times,
            "imag_starts": max((self.imag_starts or starts) // times, 1),
            "discount": 1 - (1 - self.discount) / times,
            "discount_lambda": 1 - (1 - self.discount_lambda) / times,
        }
        return self.model_copy(update=changes | {"imag_stretch": 1})

    def with_room_for(self, offline_steps: int) -> DreamerConfig:
        """Return these settings with a replay that holds the offline data.

        Where that data exceeds the capacity, the capacity counts on top of it.
        """
        if not 0 < (capacity := self.replay.capacity) < offline_steps:
            return self
        replay = self.replay.model_copy(update={"capacity": offline_steps + capacity})
        return self.model_copy(update={"replay": replay})

    def with_room_to_replay(self) -> DreamerConfig:
        """Return these settings with sequences that are long enough for `predicted`.

        A sequence must then hold a start and the whole imagined horizon.
        """
        length = self.imag_horizon + _FEWEST_STARTS
        if not self.predicted or self.dataset.length >= length:
            return self
        changes = {"dataset": {"length": length}, "replay": {"minlen": length, "maxlen": length}}
        return DreamerConfig.parse(merged(self.model_dump(), changes), "Dreamer's settings")
