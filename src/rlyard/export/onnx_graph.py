"""A torch policy as an ONNX graph of one step, with its features, scales and memory inside."""

from __future__ import annotations

import json
import logging
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlyard.agents.loading import load_policy
from rlyard.agents.registry import trainable
from rlyard.export.checks import CheckedStep, columns_of, describe_inputs
from rlyard.export.choices import ValuedStep
from rlyard.export.features import FeatureStep
from rlyard.learning.algorithm import Algorithm
from rlyard.learning.policy_folders import read_policy_config
from rlyard.learning.policy_step import PolicyStep
from rlyard.system.errors import UserError
from rlyard.system.files import atomic_file
from rlyard.system.privacy import turn_off_analytics
from rlyard.tasks.features.streams import FeaturePolicy
from rlyard.tasks.interface import Policy
from rlyard.tasks.logs.choices import ValuedPolicy

FORMAT_VERSION = 1
OPSET = 18


def export_policy(folder: str | os.PathLike[str], file: str | os.PathLike[str]) -> list[str]:
    """Write the policy in `folder` to `file`. Returns a line for each input and output."""
    config = read_policy_config(folder)
    algorithm = str(config.get("algorithm"))
    exportable = {n: a for n, a in trainable().items() if type(a).export is not Algorithm.export}
    step = _step_of(exportable[algorithm], load_policy(folder)) if algorithm in exportable else None
    if step is None:
        names = sorted(name for name, each in exportable.items() if not each.variant_of)
        raise UserError(f"{folder} is a {algorithm} policy. ONNX is for {', '.join(names)}.")
    columns = columns_of(step, config.get("conditions", {}))
    checked = CheckedStep(step, columns).eval()
    inputs, rows = step.eval().requires_grad_(False).inputs(3), torch.export.Dim("rows")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # The exporter warns about its internals.
        program = torch.onnx.export(
            checked,
            (list(inputs.values()),),
            input_names=list(inputs),
            output_names=["actions", "next_state"][: 1 + ("state" in inputs)],
            dynamic_shapes=([{0: rows} for _ in inputs],),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: Any = program.model_proto
    graph = model.graph
    values = (*graph.value_info, *graph.initializer, *graph.input, *graph.output)
    for part in (model, graph, *graph.node, *values):
        del part.metadata_props[:]  # Tracebacks, with this machine's paths.
    messages = checked.messages()
    for node in graph.node:
        node.name = messages.get(node.input[0], node.name) if node.input else node.name
    facts = {"format_version": FORMAT_VERSION, "algorithm": algorithm} | step.facts()
    facts["inputs"] = describe_inputs(step, columns)
    for key, value in (facts | {"conditions": config.get("conditions", {})}).items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    content = model.SerializeToString()
    lines = _check(step, content)
    with atomic_file(Path(file)) as draft:
        draft.write_bytes(content)
    if config.get("conditions", {}).get("action_mask") and "masks" not in inputs:
        lines.append(
            "The graph doesn't know the task's action_mask, so check each action against it."
        )
    return lines


def _step_of(algorithm: Algorithm, policy: Policy) -> PolicyStep | None:
    if isinstance(policy, ValuedPolicy):
        step = algorithm.export(policy.policy)
        return None if step is None else ValuedStep(step, policy.choices)
    if not isinstance(policy, FeaturePolicy):
        return algorithm.export(policy)
    step = algorithm.export(policy.policy)
    return None if step is None else FeatureStep(step, policy.features)


def _check(step: PolicyStep, content: bytes) -> list[str]:
    """Compare the graph with torch on a new batch size. Returns its inputs and outputs as text."""
    turn_off_analytics()
    import onnxruntime

    session, inputs = onnxruntime.InferenceSession(content), step.inputs(5)
    generator = torch.Generator().manual_seed(0)
    for _ in range(3):
        for name, values in inputs.items():
            if values.is_floating_point() and name != "state":
                values.uniform_(generator=generator)
        found = session.run(None, {name: values.numpy() for name, values in inputs.items()})
        for theirs, ours in zip(found, step(*inputs.values()), strict=True):
            if not np.allclose(theirs, ours.numpy(), rtol=1e-3, atol=1e-3):
                raise RuntimeError("onnxruntime and torch disagree on the exported policy.")
        if "state" in inputs:
            inputs["state"] = ours
    return [
        f"{way:<4}{each.name:<14}{each.type[7:-1]:<7}({', '.join(map(str, each.shape))})"
        for way, own in (("in", session.get_inputs()), ("out", session.get_outputs()))
        for each in own
    ]
