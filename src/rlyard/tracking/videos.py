"""The earlier home of `encode_gif`, for programs that import it from here."""

from rlyard.system.videos import encode_gif

__all__ = ["encode_gif"]
