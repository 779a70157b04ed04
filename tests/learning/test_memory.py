"""The recurrent core is a GRU that forgets where an episode starts."""

import torch

from rlyard.learning.memory import Memory


def test_it_unrolls_as_torch_s_gru_does_over_each_episode():
    torch.manual_seed(0)
    memory, gru = Memory(3, 5), torch.nn.GRU(3, 5)
    for layer, name in ((memory.from_inputs, "ih"), (memory.from_state, "hh")):
        layer.load_state_dict({key: getattr(gru, f"{key}_{name}_l0") for key in ("weight", "bias")})
    inputs, first, starts = torch.randn(7, 2, 3), torch.randn(2, 5), torch.zeros(7, 2, dtype=bool)
    starts[4, 1] = True
    expected = gru(inputs, first[None])[0].clone()
    expected[4:, 1] = gru(inputs[4:, 1])[0]
    torch.testing.assert_close(memory.unroll(inputs, first, starts), expected)
    torch.testing.assert_close(memory(inputs[0], first), expected[0])
