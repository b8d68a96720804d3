"""A whole training step as a CUDA graph, so that its hundreds of small kernels cost one launch."""

from collections.abc import Callable

import torch
from torch import Tensor

from noflite.training.compiler import Step

_WARM_UPS = 3


def graphed(step: Step, state: list[Tensor], example: list[Tensor], changed: list[int]) -> Step:
    """Record a step as a CUDA graph.

    Parameters
    ----------
    step : callable
        A pure function from `state` and a call's own inputs to the new values of part of the state.
    state : list of Tensor
        A graph reads and writes fixed addresses, so these very tensors are updated in place.
    example : list of Tensor
        One call's own inputs.
    changed : list of int
        The positions in `state` of what `step` gives.

    Returns
    -------
    callable
        It is called as `step` is.
    """
    draws = [tensor.clone() for tensor in example]
    results = [state[position] for position in changed]

    def in_place() -> None:
        for target, tensor in zip(results, step(state + draws), strict=True):
            target.copy_(tensor)

    replay = _capture(in_place, warm_up=lambda: step(state + draws))

    def run(inputs: list[Tensor]) -> list[Tensor]:
        for target, tensor in zip(draws, inputs[len(state) :], strict=True):
            target.copy_(tensor)
        replay()
        return results

    return run


def _capture(work: Callable[[], None], warm_up: Callable[[], object]) -> Callable[[], None]:
    """Record `work` without running it. Libraries must first have made their handles, so warm up on a side stream."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UPS):
            warm_up()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay
