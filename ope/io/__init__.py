"""Paths, frames and SQL become a LazyFrame. This knows formats, and nothing of bandits."""
