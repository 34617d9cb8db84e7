"""The Report, and its table, JSON, plots and HTML."""
