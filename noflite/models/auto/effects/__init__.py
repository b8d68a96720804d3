"""The effect stage, which turns the ensemble's two means into a doubly robust mean effect with its error.

The difference of two fitted means carries the noise of both, and the bias of whatever confounding they missed. So the
effect is estimated again, from the out-of-fold residuals of the outcome and of the treatment. Read in this order:

- `residuals`, the regression of one residual on the other, which is the R-learner (Nie and Wager, 2021);
- `noise_scale`, by which its rows are weighted;
- `modifiers` and `basis`, the columns and the terms from which a varying effect may be made;
- `posterior`, which averages over sparse sets of terms;
- `sparse`, which joins those into one estimate of how the effect varies;
- `weighing`, which weighs such estimates against the ensemble's own and against a proportional effect;
- `stage`, which runs all that, and predicts.
"""
