"""A learnt policy as plain data: what its file holds, and how that chooses."""
