"""The benchmark data sets, one in each file. They are installed as ``noflite.datasets``.

Each is a `noflite.benchmark.Dataset`, whose docstring says how to write another, and has a YAML file in
``conf/dataset/``. A name that ends in ``_sim`` is a simulation, which needs no files. `nhefs` alone is no benchmark,
but a real table to try ``noflite fit`` on.

`fetching` finds a data set's files and checks them against ``checksums.csv``, and `downloads` gets the missing ones.
"""
