"""Every option, declared and checked once. Importing these loads nothing heavy."""
