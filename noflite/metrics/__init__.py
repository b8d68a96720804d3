"""Metrics: how a benchmark judges predicted distributions. A *score* is a metric's value.

- `scores` has the metrics of individual effects, each with its formula.
- `population` has the metrics of each potential outcome's distribution over a population.
- `validation` has the one metric for tuning, which needs no truth.
- `rows` has the arithmetic that they share, on plain arrays.

Notes
-----
To add a metric of individual effects:

1. In ``noflite/metrics/scores.py``, write a function of a `Case`, and list it in ``METRICS`` under the metric's name.
   It gives one value for each row, which are averaged, or a single value, or None where it doesn't apply, as when
   it needs the true distribution and the case's ``law`` is None. To have ``metrics=truncation`` score it at each
   truncation too, add the name to ``_TRUNCATION_METRICS``.
2. In ``conf/metrics/default.yaml``, add the name to ``names``. Otherwise only a run that asks for it scores it.
3. In ``noflite/report/summary.py``, add the name to the metrics for which higher is better, or to those for which lower
   is. Otherwise reports show it, but mark no model as the best. Names are matched by their start.
4. In ``docs/reproducing.md``, add a line to the table of metrics.
5. In ``tests/test_metrics.py``, test it against a closed form.

To add a metric of populations, write a function of a distribution and the true outcomes in
``noflite/metrics/population.py``, and list it in ``_METRICS_OF_AN_ARM``. That makes four names, from ``NAME_in_0`` to
``NAME_out_1``. Add them to both ``default.yaml`` and ``population.yaml`` in ``conf/metrics/``, then take steps 3 to 5.

The store, ``scores.csv``, the report's page and W&B need no change. The terminal shows only a few headline metrics,
unless a run has none of those. Editing a metric's module outdates the stored scores, so the next run
computes them again.
"""
