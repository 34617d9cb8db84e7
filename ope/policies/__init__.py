"""One family of policies per file. Importing a file registers what it defines."""

from ope.policies.epsilon_greedy import EpsilonGreedy
from ope.policies.exp3 import Exp3
from ope.policies.fixed import Column, Fixed, Uniform
from ope.policies.linucb import LinUCB
from ope.policies.ucb import UCB, UCB1

__all__ = ["UCB", "UCB1", "Column", "EpsilonGreedy", "Exp3", "Fixed", "LinUCB", "Uniform"]
