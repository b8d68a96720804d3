"""The one trainer of every neural method.

The networks are so small that one fit is mostly interpreter overhead. So many of them train together as a *stack*, with
a leading axis on every weight. Each network in a stack is a *member*.

- `network` says what a method must provide. Start there.
- `layers`, `batches` and `optimizers` hold the parts that a method's losses are written with.
- `trainer` sorts members into stacks, `stack` trains one stack, and `inference` runs the trained weights.
- `compiler` and `graphs` make a step faster on the CPU and on a GPU, and `sharing` avoids training a member twice.
- `parallel`, `workers`, `lifetime`, `threads` and `progress` spread any work over the cores.
"""
