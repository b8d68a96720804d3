"""A whole training step as a CUDA graph, so that its hundreds of small kernels cost one launch."""

from collections.abc import Callable

import torch
from torch import Tensor

from noflite.training.compiler import Step

_WARM_UPS = 3


def graphed(step: Step, state: list[Tensor], example: list[Tensor], changed: list[int]) -> Step:
    """A graph reads and writes fixed addresses, so this step updates `state` in place, at the `changed` places."""
    draws, results = [tensor.clone() for tensor in example], [state[place] for place in changed]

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
    """Capturing runs nothing. Libraries must first have made their handles, on a side stream."""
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
