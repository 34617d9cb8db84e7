"""What the figures allow one to conclude."""
