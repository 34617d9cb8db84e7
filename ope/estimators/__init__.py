"""Per-row scores, mergeable sums, intervals, regret and comparisons."""
