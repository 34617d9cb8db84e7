"""A policy meets batches and leaves a Trace: one scheme to a file, and the compiled loop."""
