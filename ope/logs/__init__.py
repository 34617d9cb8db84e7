"""Files and frames become a validated Log that yields typed array chunks."""
