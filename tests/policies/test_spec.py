from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import ope
from ope.policies import spec
from ope.policies.base import REGISTRY, spell
from ope.policies.resolve import as_policies, as_policy

awkward = st.text(st.sampled_from('ab ,"|=:\n\t1.') | st.characters())


@given(awkward)
@example("007")
@example("none")
@example(' a,"b"|c ')
def test_any_action_survives_a_spec(action):
    assert as_policy(ope.Fixed(action=action).spec).action == action


@given(st.floats(0, allow_infinity=False), st.booleans(), st.none() | st.integers(1, 2**53 - 1))
def test_any_number_survives_a_spec(c, pending, restart):
    policy = ope.UCB(c=c, pending=pending, restart=restart)
    assert as_policy(policy.spec).parameters() == {"c": c, "pending": pending, "restart": restart}


@given(st.sampled_from(sorted(REGISTRY)), st.data(), awkward | st.integers().map(str))
def test_any_text_gives_a_policy_or_a_clear_error(name, data, text):
    key = data.draw(st.sampled_from([*REGISTRY[name].defaults(), "label"]))
    for typed in (f"{name}:{text}", f"{name}:{key}={text}"):
        with suppress(ope.PolicyError):
            assert as_policy(typed).name == name


@given(st.lists(awkward, min_size=1, max_size=4), st.lists(awkward, min_size=1, max_size=3))
def test_a_grid_holds_every_combination(firsts, seconds):
    grid = f"x:a={'|'.join(map(spell, firsts))},b={'|'.join(map(spell, seconds))}"
    points = [spec.split(point)[1] for point in spec.expand(grid)]
    assert points == [{"a": [a], "b": [b]} for a in firsts for b in seconds]


def test_spelling_is_forgiving():
    policy = as_policy(" Epsilon_Greedy: epsilon = 5e-2 , pending=No, label=mine ")
    assert policy == ope.EpsilonGreedy(epsilon=0.05, pending=False, label="mine")
    assert policy.spec == "epsilon-greedy:epsilon=0.05,pending=false"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("ucb-tunde", "Did you mean 'ucb-tuned'"),
        ("linucb:alpah=1", "Did you mean 'alpha'"),
        ("ucb:c", "name:key=value"),
        ("ucb:c=1,c=2", "each key once"),
        ("ucb:c=1|2", "ope tune"),
        ("ucb:c=" + "9" * 400, "c must be a number"),
        ("sw-ucb:window=2.5", "a whole number"),
        ("robust-ucb:estimator=mean", "truncated or median-of-means"),
        ("fixed", "fixed:action="),
        ("column", "column:action=COL"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_gets_its_remedy(typed, message):
    with pytest.raises(ope.PolicyError, match=message):
        as_policy(typed)


def test_labels_are_unique():
    with pytest.raises(ope.PolicyError, match="label="):
        as_policies(["ucb1", ope.UCB1()])


def test_a_huge_grid_is_refused():
    choices = "|".join(map(str, range(1000)))
    with pytest.raises(ope.LimitError, match="Thin the grid"):
        spec.expand(f"ucb-v:c={choices},zeta={choices},restart={choices}")
