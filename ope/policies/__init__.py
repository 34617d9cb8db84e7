"""One family of policies per file. Importing a file registers what it defines."""

from ope.policies.bayesian import BayesUCB, Thompson
from ope.policies.cd_ucb import ChangeDetectionUCB
from ope.policies.conservative_ucb import ConservativeUCB
from ope.policies.epsilon_greedy import EpsilonGreedy
from ope.policies.exp3 import Exp3
from ope.policies.fixed import Column, Fixed, Uniform
from ope.policies.forgetting import DiscountedUCB, SlidingWindowUCB
from ope.policies.gp_ucb import GPUCB
from ope.policies.kalman_ucb import KalmanUCB
from ope.policies.kl_ucb import KLUCB
from ope.policies.lin_epsilon_greedy import LinEpsilonGreedy
from ope.policies.lin_ts import LinTS
from ope.policies.linucb import LinUCB
from ope.policies.linucb_hybrid import HybridLinUCB
from ope.policies.linucb_shared import SharedLinUCB
from ope.policies.moss import MOSS
from ope.policies.robust_ucb import RobustUCB
from ope.policies.ucb import UCB, UCB1
from ope.policies.uct import UCT
from ope.policies.variance_ucb import UCBV, UCBTuned

__all__ = [
    "GPUCB",
    "KLUCB",
    "MOSS",
    "UCB",
    "UCB1",
    "UCBV",
    "UCT",
    "BayesUCB",
    "ChangeDetectionUCB",
    "Column",
    "ConservativeUCB",
    "DiscountedUCB",
    "EpsilonGreedy",
    "Exp3",
    "Fixed",
    "HybridLinUCB",
    "KalmanUCB",
    "LinEpsilonGreedy",
    "LinTS",
    "LinUCB",
    "RobustUCB",
    "SharedLinUCB",
    "SlidingWindowUCB",
    "Thompson",
    "UCBTuned",
    "Uniform",
]
