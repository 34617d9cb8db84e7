"""The `ope` command: argument parsing and printing."""
