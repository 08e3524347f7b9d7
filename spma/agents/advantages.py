"""From a rollout's rewards and values to the actor's advantages and the critic's targets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

EPSILON = 1e-8  # added to the standard deviation, as in SB3
RELATIVE_ROUNDING_NOISE = 1e-5  # of a float32 network's values
MAX_ACTION_GAP = 20.0  # between two actions' values, in standard deviations of the advantages
ADVANTAGE_STD_DECAY = 0.9  # of its running average over rollouts
MAX_RELATIVE_STD = 2.0


def compute_gae(
    rewards: np.ndarray,
    values: np.ndarray,
    episode_starts: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Return generalised advantage estimates, in the shape of `rewards`: (n, n_envs).

    `values` and `episode_starts` have one more row, for the state after the last step.
    """
    discounts = gamma * ~episode_starts[1:]
    advantages = rewards + discounts * values[1:] - values[:-1]
    # Solves A[t] = delta[t] + decay[t] A[t + 1] in log2(n) vectorised passes.
    decays = discounts * gae_lambda
    stride = 1
    while stride < len(advantages):
        advantages[:-stride] += decays[:-stride] * advantages[stride:]
        decays[:-stride] *= decays[stride:]
        stride *= 2
    return advantages


def standardize_advantages(A: Tensor, min_std: float | None = None) -> Tensor:
    """Return `A` less its mean, over its standard deviation or `min_std`, whichever is larger."""
    A = A.double()  # in single precision, rounding would turn equal advantages into +-1
    std = A.std().clamp(min=min_std) if min_std else A.std() + EPSILON
    return ((A - A.mean()) / std).float()


def update_relative_std(A: np.ndarray, state: dict[str, Any]) -> float:
    """Fold the standard deviation of `A` into its running average in `state`; return their ratio.

    Standardised on its own, a rollout in which little happens would move the policy as far as one
    with a rare event.
    """
    std = float(A.std(dtype=float))
    average = std + ADVANTAGE_STD_DECAY * ((state.get("advantage_std") or std) - std)
    state["advantage_std"] = average
    return min(std / average, MAX_RELATIVE_STD) if average else 1.0


def estimate_rounding_noise(returns: np.ndarray) -> float:
    """Return the size below which advantages are only the rounding error of `returns`."""
    return RELATIVE_ROUNDING_NOISE * float(np.abs(returns).mean())


def clip_to_attainable(A: Tensor, log_probs: Tensor) -> Tensor:
    """Clip the standardised advantages `A` of discrete actions to what their probabilities allow.

    V is the mean of Q under pi, so |A(s, a)| is at most 1 - pi(a|s) times the largest gap between
    two actions. Any excess is error of the critic, which is all that remains on a solved task.
    """
    bound = -MAX_ACTION_GAP * log_probs.expm1()
    return A.clamp(-bound, bound)


def to_batch(array: Any, device: torch.device) -> Any:
    """Convert a (steps, n_envs, ...) array, or a dict of them, to one batch of floats."""
    if isinstance(array, dict):
        return {key: to_batch(part, device) for key, part in array.items()}
    floats = np.asarray(array, np.result_type(array, np.float32))
    return torch.as_tensor(floats, device=device).flatten(0, 1)
