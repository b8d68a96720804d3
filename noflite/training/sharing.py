"""Keeping the weights of members that several methods train alike, so that each is trained once."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from noflite.io import fingerprint
from noflite.io.files import atomically
from noflite.training.compiler import code_of
from noflite.training.network import Member
from noflite.training.stack import Weights


def path_of(member: Member, folder: Path | None) -> Path | None:
    """Give the file for a member's weights in a cache folder, or None if there is no cache or it isn't shared."""
    if folder is None or not member.shared:
        return None
    arrays = fingerprint.of_arrays(map(np.asarray, [*member.tables.values(), *member.settings.values()]))
    code = [code_of(member.network), fingerprint.libraries("noflite.training.stack")]
    key = fingerprint.of_values(repr(member.kind), member.seed, member.arm_sizes, arrays, code)
    return folder / f"{key}.safetensors"


def recall(path: Path | None) -> Weights | None:
    """Read cached weights. Give None if they are missing or damaged, since they can always be trained again."""
    try:
        return load_file(path) if path else None
    except (OSError, SafetensorError):
        return None


def keep(path: Path, weights: Weights) -> None:
    """Write weights to the cache, so that no other process sees a partial file."""
    with atomically(path) as draft:
        draft.write_bytes(save(weights))
