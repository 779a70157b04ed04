"""The `nightly` block of params.yaml: what an unattended run does beside training.

No key here can change a result, so none makes a stage stale.
"""

from __future__ import annotations

from pydantic import Field

from rlyard.system.settings import Settings


class Nightly(Settings):
    name: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")
    dvc_remote: str | None = None
    git_remote: str | None = None
    approval: bool = False
    notify: tuple[str, ...] = ()
    keep_days: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    keep_challengers: int | None = Field(default=None, ge=0)
