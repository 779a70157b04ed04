"""`encode_gif` has moved to `rlyard.system.videos`. This module keeps old imports working."""

from rlyard.system.videos import encode_gif

__all__ = ["encode_gif"]
