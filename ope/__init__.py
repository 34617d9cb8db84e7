"""Off-policy evaluation of bandit policies on logged data."""
