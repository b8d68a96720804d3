"""The `noflite` command."""

from noflite.cli.commands import main

__all__ = ["main"]
