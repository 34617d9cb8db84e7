"""Cross-fitted reward and propensity models."""
