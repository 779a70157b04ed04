"""The plain networks that the world model, the actor and the critic are built from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlyard.agents.dreamer.config import DreamerConfig, EncoderConfig, Head, Layers
from rlyard.learning import networks
from rlyard.system.errors import UserError

GATES = 3  # A GRU cell's reset gate, candidate and update gate.
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "elu": nn.ELU,
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "swish": nn.SiLU,
    "gelu": nn.GELU,
    "tanh": nn.Tanh,
    "mish": nn.Mish,
    "none": nn.Identity,
}


class _Output(nn.Linear):
    """An output layer that stays float32 under mixed precision: bfloat16 rounds 90.2 to 90."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not torch.is_autocast_enabled(inputs.device.type):
            return super().forward(inputs)
        with torch.autocast(inputs.device.type, enabled=False):
            return super().forward(inputs.float())


def dense(inputs: int, outputs: int, kind: type[nn.Linear] = nn.Linear) -> nn.Linear:
    """Build a linear layer with Glorot's initial weights and zero bias, as in the authors' code."""
    layer = kind(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(
    inputs: int, widths: Sequence[int], kind: Layers, outputs: int | None = None
) -> nn.Sequential:
    """Build an MLP with these settings, and the authors' initial weights."""
    return networks.mlp(
        inputs,
        widths,
        outputs,
        activation=_ACTIVATIONS[kind.act],
        layer_norm=kind.norm == "layer",
        hidden=dense,
        last=partial(dense, kind=_Output),
    )


def head(inputs: int, config: Head, outputs: int) -> nn.Sequential:
    return mlp(inputs, [config.units] * config.layers, config, outputs)


def scalar_head(
    inputs: int, config: Head, agent: DreamerConfig, has_bins: bool = True
) -> nn.Sequential:
    """Build the head for a reward or a value. Version 3's has bins, and first predicts zero."""
    layers = head(inputs, config, agent.bins if agent.version == 3 and has_bins else 1)
    if agent.version == 3:
        nn.init.zeros_(layers[-1].weight)  # type: ignore[arg-type]
    return layers


class GRUCell(nn.Module):
    """A GRU cell with layer normalisation, and a bias towards keeping the state."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.gates = nn.Sequential(dense(inputs + size, GATES * size), nn.LayerNorm(GATES * size))

    @property
    def weight(self) -> Tensor:
        """Return the gates' matrices, one below the other."""
        return cast(Tensor, self.gates[0].weight)

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        return _gated(self.gates(torch.cat([inputs, state], -1)), state)

    def run(self, inputs: Tensor, goes_on: Tensor) -> Tensor:
        """Return the states along (time, batch, ...) inputs, which are all known in advance.

        The state starts at zero, and returns to zero wherever `goes_on` is 0.
        """
        linear, norm = self.gates
        for_inputs, for_state = torch.tensor_split(self.weight, [inputs.shape[-1]], 1)
        first, *later = functional.linear(inputs, for_inputs, linear.bias)  # type: ignore[arg-type]
        states = [_gated(norm(first), first.new_zeros((), dtype=torch.float32))]
        for_state = for_state.T
        for known, kept in zip(later, goes_on[1:], strict=True):
            state = states[-1] * kept
            states.append(_gated(norm(torch.addmm(known, state, for_state)), state))
        return torch.stack(states)


def _gated(gates: Tensor, state: Tensor) -> Tensor:
    reset, candidate, update = gates.float().chunk(GATES, -1)
    return torch.lerp(state, torch.tanh(reset.sigmoid() * candidate), (update - 1).sigmoid())


class _ChannelNorm(nn.LayerNorm):
    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.movedim(1, -1)).movedim(-1, 1)


def _after_convolution(channels: int, kind: Layers) -> list[nn.Module]:
    return [_ChannelNorm(channels)] * (kind.norm == "layer") + [_ACTIVATIONS[kind.act]()]


class ConvEncoder(nn.Module):
    """Encodes (..., height, width, channels) images as (..., size) vectors."""

    def __init__(self, shape: tuple[int, ...], config: EncoderConfig) -> None:
        super().__init__()
        height, width, channels = shape
        self.layers = nn.Sequential()
        for level, kernel in enumerate(config.cnn_kernels):
            if min(height, width) < kernel:
                raise UserError(
                    f"encoder.cnn_kernels {list(config.cnn_kernels)} need larger images than "
                    f"{shape[0]} by {shape[1]}. Use fewer kernels, or raise render_size."
                )
            depth = config.cnn_depth * 2**level
            self.layers.append(nn.Conv2d(channels, depth, kernel, stride=2))
            self.layers.extend(_after_convolution(depth, config))
            height, width, channels = (height - kernel) // 2 + 1, (width - kernel) // 2 + 1, depth
        self.size = height * width * channels

    def forward(self, images: Tensor) -> Tensor:
        flat = images.reshape(-1, *images.shape[-3:]).movedim(-1, 1)
        return self.layers(flat).reshape(*images.shape[:-3], self.size)


class ConvDecoder(nn.Module):
    """Decodes (..., inputs) vectors into (..., height, width, channels) images."""

    def __init__(self, inputs: int, shape: tuple[int, ...], config: EncoderConfig) -> None:
        super().__init__()
        self.shape, (first, *kernels) = shape, config.cnn_kernels
        depths = [config.cnn_depth * 2**level for level in reversed(range(len(kernels)))]
        depths.append(shape[-1])
        # A transposed convolution of a single pixel is a linear layer, and faster as one.
        self.layers = nn.Sequential(
            dense(inputs, 32 * config.cnn_depth),
            dense(32 * config.cnn_depth, depths[0] * first**2),
            nn.Unflatten(1, (depths[0], first, first)),
        )
        side = first
        for kernel, before, after in zip(kernels, depths, depths[1:], strict=False):
            self.layers.extend(_after_convolution(before, config))
            self.layers.append(nn.ConvTranspose2d(before, after, kernel, stride=2))
            side = 2 * (side - 1) + kernel
        if side != max(shape[:2]):
            raise UserError(
                f"decoder.cnn_kernels {list(config.cnn_kernels)} draw images of {side} by {side}, "
                f"but render_size is {shape[0]} by {shape[1]}. Change one of them."
            )

    def forward(self, features: Tensor) -> Tensor:
        images = self.layers(features.reshape(-1, features.shape[-1]))
        images = images[..., : self.shape[0], : self.shape[1]]  # A square was drawn.
        return images.movedim(1, -1).reshape(*features.shape[:-1], *self.shape)
