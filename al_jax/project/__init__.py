"""The loop with a person as its oracle, which `select`, `predict` and `label` share."""
