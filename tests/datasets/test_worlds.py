from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ope_datasets as data
from ope.errors import OpeError
from ope_datasets.specs import parameters


def draw(world, steps=40_000):
    return world.draw((np.arange(steps) + 0.5) / steps, np.random.default_rng(0))


@pytest.mark.parametrize("name", data.WORLDS)
def test_rewards_average_to_the_means_and_mostly_fit_the_range(name):
    world = data.world(name + ":tail=3" * (name == "heavy-tailed"))
    scene, (low, high) = draw(world, 20_000), world.reward_range
    noise = scene.rewards - scene.means
    assert (np.abs(noise.mean(axis=0)) <= 4.5 * noise.std(axis=0) / np.sqrt(len(noise))).all()
    assert ((scene.rewards >= low) & (scene.rewards <= high)).mean() > 0.99
    assert scene.means.shape[1] == len(world.actions)
    assert world.binary == np.isin(scene.rewards, (0, 1)).all()
    assert world.__doc__.splitlines()[0].endswith(".")
    assert replace(world, users=3).actions == world.actions


def test_drift_follows_progress():
    def means(world):
        return world.draw(np.array([0, 0.25, 0.75]), np.random.default_rng(0)).means

    assert means(data.Drifting((0.8, 0.4))).tolist() == [[0.8, 0.4], [0.8, 0.4], [0.4, 0.8]]
    assert means(data.Drifting((0.8, 0.4), gradual=True))[:, 0] == pytest.approx([0.8, 0.7, 0.5])
    assert means(data.Drifting([(0.1, 0.2), (0.3, 0.2), (0.9, 0.2)]))[2].tolist() == [0.9, 0.2]


def test_something_is_always_on_offer():
    offered = draw(data.Bernoulli(availability=0.2)).available
    assert offered.any(axis=1).all()
    assert offered.mean(axis=0) == pytest.approx(0.2 + 0.8**3 / 3, abs=0.01)


def test_catalogue_means_are_linear_in_its_table():
    world = data.Catalogue(50, 3)
    inputs = np.column_stack([np.ones(50), world.action_table["f0", "f1", "f2"].to_numpy()])
    assert inputs @ np.linalg.lstsq(inputs, world.means)[0] == pytest.approx(world.means)
    assert world.action_table["category"].n_unique() == 8


def test_classification_pays_for_the_right_class():
    world = data.Classification([[0.0], [1.0], [2.0]], ["cat", "ant", "cat"])
    scene = draw(world, 50)
    assert world.classes == ("ant", "cat")
    assert (scene.rewards[:, 0] == (scene.context[:, 0] == 1)).all()
    with pytest.raises(OpeError, match="Row 2"):
        data.Classification([[0.0], [np.nan]], [0, 1])


def test_specs_name_objects():
    assert data.world("bernoulli:means=0.1|0.2") == data.Bernoulli([0.1, 0.2])
    assert data.world("Linear:actions=3,action-features=2") == data.Linear(3, action_features=2)
    assert data.logger("adaptive:epsilon=0.05") == data.AdaptiveLogger(0.05)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("bernouli", "Did you mean 'bernoulli'"),
        ("bernoulli:mean=1", "Did you mean 'means'"),
        ("bernoulli:means=0.5", "two or more"),
        ("bernoulli:means=0.5|2", "from 0 to 1"),
        ("bernoulli:0.5", "Cannot read the world"),
        ("linear:actions=1000000", "limit"),
        ("linear:actions=20000,action_features=2000", "limit"),
    ],
)
def test_bad_specs_are_explained(spec, words):
    with pytest.raises(OpeError, match=words):
        data.world(spec)


@given(st.data())
def test_any_parameter_gives_finite_rewards_or_a_refusal(choose):
    name = choose.draw(st.sampled_from([name for name in data.WORLDS if name != "digits"]))
    key = choose.draw(st.sampled_from(list(parameters(data.WORLDS[name]))))
    value = choose.draw(st.sampled_from(["0", "1", "-1", "2.5", "nan", "inf", "x", "", "0|1"]))
    try:
        log = data.generate(f"{name}:{key}={value}", 20)
    except OpeError:
        return
    assert log["reward"].is_finite().all()
