import numpy as np
import polars as pl
import pytest

import ope


@pytest.fixture(scope="session")
def logged():
    """Adds actions drawn from these chances, and their rewards, to some rows."""

    def logged(rows, means, chances=None, names="abcdef", noise=0.1, seed=0):
        rng, count = np.random.default_rng([seed, 99]), means.shape[1]
        chances = np.full(means.shape, 1 / count) if chances is None else chances
        action = (chances.cumsum(axis=1) > rng.random((len(means), 1))).argmax(axis=1)
        own = np.arange(len(means)), action
        frame = pl.DataFrame(rows) if len(rows) else pl.DataFrame(height=len(means))
        return frame.with_columns(
            action=pl.Series(list(names)).gather(action),
            reward=means[own] + noise * rng.normal(size=len(means)),
            propensity=chances[own],
        )

    return logged


@pytest.fixture(scope="session")
def shop(logged):
    """a earns 0.2; b earns x; c earns 0.9 for red and blue. Returns the rows and their log."""
    rng = np.random.default_rng(5)
    x, colour = rng.random(3000), rng.choice(["red", "blue", "green", "grey"], 3000)
    means = np.column_stack([np.full(3000, 0.2), x, 0.9 * np.isin(colour, ["red", "blue"])])
    rows = pl.DataFrame({"x": x, "colour": colour, "z": rng.random(3000)})
    return rows, logged(rows, means)


@pytest.fixture(scope="session")
def learn():
    def learn(log, model="tree:depth=2", **options):
        usual = {"reward_model": "linear", "estimators": "dr", "jobs": 1}
        features = [x for x in log.columns if x not in ("action", "reward", "propensity")]
        features = [x for x in features if x not in options.values()]
        return ope.learn(log, model, **{"features": features or "none"} | usual | options)

    return learn


@pytest.fixture(scope="session")
def tree(learn, shop):
    return learn(shop[1])


@pytest.fixture(scope="session")
def priced(learn, shop):
    return learn(shop[1], "linear", action_cost={"b": 0.1, "c": 0.25}, budget=200)
