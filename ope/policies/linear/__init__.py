"""Learners that model the reward from features."""
