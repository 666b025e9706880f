"""Every provider that is signed in to opencode, through its server."""

from openprism.backends.opencode.backend import OpencodeBackend

__all__ = ["OpencodeBackend"]
