"""Learners that go by each action's rewards alone."""
