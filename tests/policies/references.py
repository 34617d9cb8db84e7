"""The policies as their papers give them, in plain numpy: every matrix is solved afresh."""

import numpy as np


def best_of(scores, offered, explore=0.0):
    scores = np.where(offered, scores, -np.inf)
    best = np.isclose(scores, scores.max(), rtol=0, atol=1e-12)
    return explore * offered / offered.sum() + (1 - explore) * best / best.sum()


class Counting:
    def __init__(self, n_actions):
        self.pulls = np.zeros(n_actions)
        self.rewards = [[] for _ in range(n_actions)]

    def chosen(self, t, action):
        self.pulls[action] += 1

    def update(self, t, action, reward, probability):
        self.rewards[action].append(reward)

    def means(self, unseen):
        return np.array([np.mean(each) if each else unseen for each in self.rewards])


class UCB1(Counting):
    def probabilities(self, t, offered):
        bonus = [np.sqrt(2 * np.log(t + 1) / n) if n else np.inf for n in self.pulls]
        return best_of(self.means(1.0) + bonus, offered)


class EpsilonGreedy(Counting):
    def probabilities(self, t, offered):
        return best_of(self.means(np.inf), offered, 0.2)


class Exp3:
    gamma = 0.15

    def __init__(self, n_actions):
        self.weights = np.ones(n_actions)

    def probabilities(self, t, offered):
        weights = self.weights * offered
        return (1 - self.gamma) * weights / weights.sum() + self.gamma * offered / offered.sum()

    def chosen(self, t, action):
        pass

    def update(self, t, action, reward, probability):
        self.weights[action] *= np.exp(self.gamma * reward / probability / len(self.weights))


class Ridge:
    """One regression on `features[t, action]`. Disjoint models are blocks of it."""

    def __init__(self, features, alpha, penalty, explore=0.0):
        self.features, self.alpha, self.explore = features, alpha, explore
        self.seen = np.eye(features.shape[2]) * penalty
        self.pulled = self.seen.copy()
        self.target = np.zeros(features.shape[2])

    def scores(self, t):
        x = self.features[t]
        widths = np.sqrt((x * np.linalg.solve(self.pulled, x.T).T).sum(axis=1))
        return x @ np.linalg.solve(self.seen, self.target) + self.alpha * widths

    def probabilities(self, t, offered):
        return best_of(self.scores(t), offered, self.explore)

    def chosen(self, t, action):
        self.pulled += np.outer(self.features[t, action], self.features[t, action])

    def update(self, t, action, reward, probability):
        self.seen += np.outer(self.features[t, action], self.features[t, action])
        self.target += reward * self.features[t, action]


def standardised(scene, setup):
    """The context, each row's action features, the table and a 1: all steps × actions × some."""
    shape = scene.means.shape
    context = ((scene.context - setup.center) / setup.scale)[:, None]
    own = (scene.action_features - setup.action_center) / setup.action_scale
    parts = context, own, setup.action_table, np.ones(1)
    return [np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts]


def products(first, second):
    return np.einsum("tai,taj->taij", first, second).reshape(*first.shape[:2], -1)


def by_action(features):
    steps, n_actions, _ = features.shape
    return products(np.broadcast_to(np.eye(n_actions), (steps, n_actions, n_actions)), features)


def disjoint_features(scene, setup):
    context, own, _, one = standardised(scene, setup)
    return by_action(np.dstack([one, context, own]))


def shared_features(scene, setup):
    context, own, table, one = standardised(scene, setup)
    return products(np.dstack([one, own, table]), np.dstack([one, context]))


def follow(reference, scene, actions, delay=0, batch=1):
    """The reference's probabilities along the same choices."""
    probabilities, waiting = [], []
    for t, action in enumerate(actions):
        probabilities.append(reference.probabilities(t, scene.available[t]))
        reference.chosen(t, action)
        waiting.append((t, action, scene.rewards[t, action], probabilities[t][action]))
        while (t + 1) % batch == 0 and waiting and waiting[0][0] + delay <= t:
            reference.update(*waiting.pop(0))
    return np.array(probabilities)
