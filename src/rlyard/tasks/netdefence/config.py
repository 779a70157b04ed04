"""The game's settings. docs/tasks/netdefence.md gives its rules."""

from __future__ import annotations

import os
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from rlyard.system.settings import Settings

Host = int | str  # A name from an edge list, or a number from 0 in a network of subnets.
MOST_HOSTS = 1000  # Each view of each game holds a matrix of hosts by hosts.


class NetDefenceConfig(Settings):
    subnets: tuple[Annotated[int, Field(ge=1)], ...] = Field(default=(4, 4, 4), min_length=1)
    topology: Literal["chain", "ring", "star", "mesh"] = "chain"
    bridges: int = Field(default=2, ge=1)  # Links between two subnets that are joined.
    edges: str | tuple[tuple[Host, Host], ...] | None = None  # A file, or pairs.
    entries: tuple[Host, ...] | None = Field(default=None, min_length=1)
    valuable: tuple[Host, ...] | None = Field(default=None, min_length=1)  # One of them is drawn.
    time_limit: int = Field(default=50, ge=1)

    @model_validator(mode="after")
    def _has_a_playable_size(self) -> Self:
        if not 2 <= sum(self.subnets) <= MOST_HOSTS:
            raise ValueError(f"subnets should hold from 2 to {MOST_HOSTS} hosts in all")
        return self

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if self.edges is not None:
            for key in ("subnets", "topology", "bridges"):
                if getattr(self, key) != type(self).model_fields[key].default:
                    raise ValueError(f"give either edges or {key}")
            if not self.entries:
                raise ValueError("with edges, give entries too: the hosts where red comes in")
        return self

    @field_validator("edges", mode="before")
    @classmethod
    def _path_as_text(cls, edges: object) -> object:
        return os.fspath(edges) if isinstance(edges, os.PathLike) else edges
