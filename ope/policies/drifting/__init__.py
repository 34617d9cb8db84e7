"""Learners that follow rewards which change over time."""
