"""The two losses of an update, as functions of a policy's current weights."""

from typing import Any

import torch
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import Tensor
from torch.nn.functional import mse_loss

from . import surrogates
from .change import Change
from .fast.batch import create_batch_evaluators
from .policies import split_weights


def select_rows(observations: Any, rows: Tensor | slice) -> Any:
    """Return these `rows` of a batch of observations, which is a tensor or a dict of them."""
    if isinstance(observations, dict):
        return {key: part[rows] for key, part in observations.items()}
    return observations[rows]


class ActorObjective:
    """Minus the mean surrogate, around the policy that `policy` is when this is created.

    Args:
        policy: The networks.
        observations: The n states of a rollout.
        actions: The action that the policy took in each.
        A: Their advantages, shape (n,).
        surrogate: A function as in `spma.agents.surrogates`.
        eta: The step size.
        max_kl: The loss is infinite where the estimated KL divergence exceeds this, unless None.
    """

    def __init__(
        self,
        policy: ActorCriticPolicy,
        observations: PyTorchObs,
        actions: Tensor,
        A: Tensor,
        surrogate: surrogates.Surrogate,
        eta: float,
        max_kl: float | None,
    ) -> None:
        self.policy = policy
        self.observations = observations
        self.actions = actions
        self.eta = eta
        self.weights = split_weights(policy).actor
        self.sample_count = len(A)
        self._A = A
        self._surrogate = surrogate
        self._max_kl = max_kl
        self._compute_distribution = create_batch_evaluators(
            policy, observations
        ).compute_distribution
        self._origin = Change(self._compute_distribution(), actions)
        self._kl_by_loss: dict[float, float] = {}

    def compute_initial_loss(self) -> Tensor:
        """Return the loss before any weight has changed, with no further pass of the network."""
        return self._evaluate_change(self._origin, self._A)

    def compute_loss(self) -> Tensor:
        try:
            change = Change(self._compute_distribution(), self.actions, self._origin)
        except ValueError:  # torch refuses a trial whose standard deviation underflows
            return torch.tensor(torch.inf)
        return self._evaluate_change(change, self._A)

    def compute_minibatch_loss(self, rows: Tensor) -> Tensor:
        change = Change(self._get_distribution(rows), self.actions[rows], self._origin.select(rows))
        return self._evaluate_change(change, self._A[rows])

    def compute_log_likelihoods(self, rows: slice) -> Tensor:
        """Return log pi(a|s) at `rows`. The outer products of its gradients average to Fisher's."""
        return self._get_distribution(rows).log_prob(self.actions[rows])

    def get_kl(self, loss: float) -> float:
        """Return the estimated KL divergence of the current weights, whose loss is `loss`."""
        if loss not in self._kl_by_loss:  # a line search has already measured its accepted trial
            loss = self.compute_loss().item()
        return self._kl_by_loss[loss]

    def _get_distribution(self, rows: Tensor | slice) -> Distribution:
        return self.policy.get_distribution(select_rows(self.observations, rows))

    def _evaluate_change(self, change: Change, A: Tensor) -> Tensor:
        loss = surrogates.compute_loss(self._surrogate, A, change, self.eta, self._max_kl)
        self._kl_by_loss[loss.item()] = change.kl.mean().item()
        return loss


class CriticObjective:
    """The mean squared error of the values of `policy` at `observations`, against `returns`."""

    def __init__(
        self, policy: ActorCriticPolicy, observations: PyTorchObs, returns: Tensor
    ) -> None:
        self.policy = policy
        self.observations = observations
        self.returns = returns
        self.weights = split_weights(policy).critic
        self.sample_count = len(returns)
        self._compute_values = create_batch_evaluators(policy, observations).compute_values

    def compute_loss(self) -> Tensor:
        return mse_loss(self._compute_values(), self.returns)

    def compute_minibatch_loss(self, rows: Tensor) -> Tensor:
        return mse_loss(self.predict_values(rows), self.returns[rows])

    def create_minibatch(self, rows: Tensor) -> CriticObjective:
        """Return the objective of the samples at `rows`."""
        observations = select_rows(self.observations, rows)
        return CriticObjective(self.policy, observations, self.returns[rows])

    def predict_values(self, rows: Tensor | slice) -> Tensor:
        return self.policy.predict_values(select_rows(self.observations, rows)).ravel()
