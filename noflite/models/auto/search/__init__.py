"""The searches behind the two sparse regressions, MARS and the Π method.

Start with `noflite.models.auto.learners.mars` and `noflite.models.auto.learners.pi_method`, which state each model and
its objective. Then read the modules here in this order.

Both searches use:

- `inputs`, the table that is searched;
- `weights`, which makes their least squares weighted;
- `factors`, the steps, hinges and powers that both models are made of;
- `knots`, which gives the sums that score every candidate factor at once.

MARS has:

- `mars_forward`, which adds terms;
- `mars_backward`, which removes the weak ones again.

The Π method has:

- `pi_curves`, the curves and products that make up its model;
- `pi_least_squares`, which fits the weights of a given model;
- `pi_costs`, the objective's penalty;
- `pi_candidates`, which chooses the curves that might change;
- `pi_scoring`, which predicts what each change to such a curve would do to the deviance;
- `pi_moves`, which turns the best changes into moves;
- `pi_search`, which tries the moves and keeps those that pay.
"""
