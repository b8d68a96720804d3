"""The machinery of the two sparse regressions, MARS and the Π method."""
