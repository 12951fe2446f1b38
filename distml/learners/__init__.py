"""The estimators. Each says what to compute on a table, and never where."""
