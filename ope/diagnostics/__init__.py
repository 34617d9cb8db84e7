"""Checks that turn into warnings."""
