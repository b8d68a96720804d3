"""The one trainer: it sorts members into stacks and spreads the stacks over the cores or the GPU."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import psutil
import torch

from noflite.errors import Diverged, InputError
from noflite.training import sharing
from noflite.training.compiler import can_compile
from noflite.training.network import Member
from noflite.training.parallel import cores, spread
from noflite.training.stack import LossCurve, Stack, Weights

_STEPS_WORTH_COMPILING = 1000
# Weights times batch rows in one call. A compiled call has little overhead, so its stack can stay in the cache.
_COMPILED_WORK = 5_000_000
_EAGER_WORK = 25_000_000
_MEMORY_PER_PROCESS = 1 << 30
_MOST_ON_A_GPU = 32  # a job is stored after each stack, so this is the most that an interruption loses


def resolve_device(device: str) -> str:
    """Name the device to train on.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
        "auto" is the CPU, because the CUDA path hasn't been checked on a GPU. Only "cuda" touches CUDA.

    Returns
    -------
    {"cpu", "cuda"}

    Raises
    ------
    InputError
        If the name is unknown, or is "cuda" where PyTorch can't compute on a GPU.
    """
    if device in ("auto", "cpu"):
        return "cpu"
    if device != "cuda":
        raise InputError(f"device must be auto, cpu or cuda, not {device!r}.")
    if not torch.cuda.is_available():
        cause = "there is no card, or its driver is too old" if torch.backends.cuda.is_built() else "it is a CPU build"
        raise InputError(f"device is cuda, but PyTorch {torch.__version__} finds no GPU: {cause}. Use auto or cpu.")
    try:
        torch.ones(1, device="cuda").item()  # a card that this build has no kernels for still counts as available
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"device is cuda, but PyTorch {torch.__version__} can't use this GPU: {cause}. Use auto or cpu."
        ) from error
    return "cuda"


def workers_on(device: str, n_jobs: int | None = None) -> int:
    """Count the processes for work on this device. A GPU is driven by one."""
    return cores(n_jobs) if device == "cpu" else 1


def train(
    members: Sequence[Member],
    curves: Sequence[list[LossCurve]] | None = None,
    n_jobs: int | None = None,
    cache: Path | None = None,
) -> list[Weights | Diverged]:
    """Train networks. Each one's weights depend on that member alone, whatever shares its stack.

    Parameters
    ----------
    members : sequence of Member
        The networks, with their rows, settings and seeds.
    curves : sequence of list of LossCurve, optional
        One list for each member, to which its training curves are added.
    n_jobs : int, optional
        The most processes to use. By default one for each core.
    cache : Path, optional
        A folder in which the weights of shared members are kept, and looked for.

    Returns
    -------
    list of dict or Diverged
        Each member's weights by name, or its failure.
    """
    members = [replace(member, compile=_compiles(member)) for member in members]
    paths = [sharing.path_of(member, cache) for member in members]
    results: dict[int, Weights | Diverged] = {}
    kinds: dict[Hashable, list[int]] = {}
    for index, member in enumerate(members):
        if kept := sharing.recall(paths[index]):
            results[index] = kept
        else:
            kinds.setdefault(member.kind, []).append(index)
    stacks, work = [], []
    for indices in kinds.values():
        largest = max((members[index] for index in indices), key=lambda one: sum(one.arm_sizes))
        size = stack_size(largest, len(indices), n_jobs)
        for start in range(0, len(indices), size):
            stacks.append(indices[start : start + size])
            work.append(([members[index] for index in stacks[-1]], size))
    workers = min((workers_on(member.device, n_jobs) for member in members), default=1)
    trained = spread(_train, work, "Training", workers=workers)
    for index, (weights, own) in zip(chain(*stacks), chain(*trained), strict=True):
        results[index] = weights
        if curves is not None:
            curves[index] += own
        if (path := paths[index]) and not isinstance(weights, Diverged):
            sharing.keep(path, weights)
    return [results[index] for index in range(len(members))]


def complete_groups(results: Sequence[Weights | Diverged], size: int) -> list[list[Weights] | None]:
    """Cut the results of `train` into consecutive groups of `size`. A group in which any member diverged is None."""
    groups: list[list[Weights] | None] = []
    for start in range(0, len(results), size):
        trained = [result for result in results[start : start + size] if not isinstance(result, Diverged)]
        groups.append(trained if len(trained) == size else None)
    return groups


def stack_size(member: Member, count: int, n_jobs: int | None = None) -> int:
    """Choose how many members to train as one stack, within the memory of the host and of the GPU.

    Parameters
    ----------
    member : Member
        The largest of the members.
    count : int
        How many there are.
    n_jobs : int, optional
        The most processes that will share them. By default one for each core.

    Returns
    -------
    int
        A compiled stack always has the same size, so one build serves any count.
    """
    layout = member.network.layout().values()
    weights = sum(math.prod(weight.shape) for weight in layout)
    activations = member.network.batch_size * sum(weight.shape[-1] + weight.shape[-2] for weight in layout)
    tables = sum(np.size(part) for part in (*member.tables.values(), *member.settings.values()))
    bytes_each = 4 * (8 * weights + 4 * activations + tables) + (1 << 20)
    work = weights * member.network.batch_size
    if member.device == "cuda":
        memory = min(_MEMORY_PER_PROCESS, psutil.virtual_memory().total // 8, torch.cuda.mem_get_info()[0] // 2)
        most = min(memory // bytes_each, _MOST_ON_A_GPU)
    else:
        memory = min(_MEMORY_PER_PROCESS, psutil.virtual_memory().total // (4 * psutil.cpu_count()))
        most = min(memory // bytes_each, (_COMPILED_WORK if _compiles(member) else _EAGER_WORK) // work)
    if _compiles(member):
        return next(size for size in (10, 5, 2, 1) if size <= max(most, 1))
    workers = workers_on(member.device, n_jobs)
    return math.ceil(count / (workers * math.ceil(count / (workers * max(most, 1)))))


def _compiles(member: Member) -> bool:
    return member.compile and member.device == "cpu" and member.steps >= _STEPS_WORTH_COMPILING and can_compile()


def _train(work: tuple[list[Member], int]) -> list[tuple[Weights | Diverged, list[LossCurve]]]:
    members, size = work
    stack = _compiled_stack(members, size) if members[0].compile else None
    if stack is None:
        stack = Stack(members)
    return list(zip(stack.train(), stack.curves, strict=True))[: len(members)]


def _compiled_stack(members: list[Member], size: int) -> Stack | None:
    """Padded to the size that is built, by repeating the last member. None if it can't be compiled."""
    stack = Stack(members + [members[-1]] * (size - len(members)))
    return stack if stack.compile() else None
