"""Terms become moments, and moments become intervals, contrasts and regret."""
