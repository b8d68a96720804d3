"""The one trainer: it sorts members into stacks and spreads the stacks over the cores or the GPU."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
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
_COMPILED_STACK_SIZES = (10, 5, 2, 1)  # each size needs a build of its own
_MEMORY_PER_PROCESS = 2**30
_MOST_ON_A_GPU = 32  # a job is stored after each stack, so this is the most that an interruption loses

# A rough account of the memory that training one member takes.
_BYTES_A_NUMBER = 4
_COPIES_OF_WEIGHTS = 8
_COPIES_OF_ACTIVATIONS = 4
_OVERHEAD_BYTES = 2**20


@dataclass(frozen=True)
class _StackPlan:
    """The members of one stack, their indices among all the members, and the size that a compiled stack must have."""

    members: list[Member]
    indices: list[int]
    size: int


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
    untrained = {}
    for index, member in enumerate(members):
        if cached := sharing.recall(paths[index]):
            results[index] = cached
        else:
            untrained[index] = member

    plans = _plan_stacks(untrained, n_jobs)
    workers = min((workers_on(member.device, n_jobs) for member in members), default=1)
    for plan, trained in zip(plans, spread(_train_stack, plans, "Training", workers=workers), strict=True):
        for index, (weights, own_curves) in zip(plan.indices, trained, strict=True):
            results[index] = weights
            if curves is not None:
                curves[index].extend(own_curves)
            path = paths[index]
            if path is not None and not isinstance(weights, Diverged):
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
    most = max(_largest_stack(member), 1)
    if _compiles(member):
        return next(size for size in _COMPILED_STACK_SIZES if size <= most)
    # Take as few rounds as possible, and give every worker an equal stack in each.
    workers = workers_on(member.device, n_jobs)
    rounds = math.ceil(count / (workers * most))
    return math.ceil(count / (workers * rounds))


def _largest_stack(member: Member) -> int:
    """Count the members like this one that fit in a process's memory and, on the CPU, in its cache."""
    layout = member.network.layout().values()
    weights = sum(weight.size for weight in layout)
    activations = member.network.batch_size * sum(weight.shape[-1] + weight.shape[-2] for weight in layout)
    data = sum(np.size(part) for part in (*member.tables.values(), *member.settings.values()))
    numbers = _COPIES_OF_WEIGHTS * weights + _COPIES_OF_ACTIVATIONS * activations + data
    bytes_each = _BYTES_A_NUMBER * numbers + _OVERHEAD_BYTES

    host_memory = psutil.virtual_memory().total
    if member.device == "cuda":
        free_on_gpu = torch.cuda.mem_get_info()[0]
        memory = min(_MEMORY_PER_PROCESS, host_memory // 8, free_on_gpu // 2)
        return min(memory // bytes_each, _MOST_ON_A_GPU)
    memory = min(_MEMORY_PER_PROCESS, host_memory // (4 * psutil.cpu_count()))  # a quarter of it, over all the cores
    most_work = _COMPILED_WORK if _compiles(member) else _EAGER_WORK
    return min(memory // bytes_each, most_work // (weights * member.network.batch_size))


def _compiles(member: Member) -> bool:
    return member.compile and member.device == "cpu" and member.steps >= _STEPS_WORTH_COMPILING and can_compile()


def _plan_stacks(members: dict[int, Member], n_jobs: int | None) -> list[_StackPlan]:
    """Sort members, given by index, into kinds, and cut each kind into stacks."""
    kinds: dict[Hashable, list[int]] = {}
    for index, member in members.items():
        kinds.setdefault(member.kind, []).append(index)
    plans = []
    for indices in kinds.values():
        largest = max((members[index] for index in indices), key=lambda member: member.rows)
        size = stack_size(largest, len(indices), n_jobs)
        for start in range(0, len(indices), size):
            chosen = indices[start : start + size]
            plans.append(_StackPlan([members[index] for index in chosen], chosen, size))
    return plans


def _train_stack(plan: _StackPlan) -> list[tuple[Weights | Diverged, list[LossCurve]]]:
    """Give each planned member's result and loss curves."""
    stack = _compiled_stack(plan) if plan.members[0].compile else None
    if stack is None:
        stack = Stack(plan.members)
    results = list(zip(stack.train(), stack.curves, strict=True))
    return results[: len(plan.members)]  # without the padding


def _compiled_stack(plan: _StackPlan) -> Stack | None:
    """Pad a stack to the size that is built, by repeating its last member. Give None if it can't be compiled."""
    padding = [plan.members[-1]] * (plan.size - len(plan.members))
    stack = Stack(plan.members + padding)
    return stack if stack.compile() else None
