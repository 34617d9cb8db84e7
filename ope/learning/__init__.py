"""Learning a policy from a log, describing it, and applying it to new rows."""
