"""Runs the command line as ``python -m noflite``."""

from noflite.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
