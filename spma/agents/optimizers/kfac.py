"""The paper's line search, along the gradient preconditioned by K-FAC."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from ..objectives import ActorObjective, CriticObjective
from ..policies import create_probe, split_weights
from . import kronecker
from .kronecker import Factors
from .line_search import Descent, minimize_loss, shrink_until_finite

ACTOR_DAMPING = 0.05
CRITIC_DAMPING = 0.003
MIN_CRITIC_BATCH_SIZE = 1024
HIDDEN_WEIGHT_SCALE = 0.6  # of the actor's initial weights
FACTOR_SAMPLE_COUNT = 512  # at least this many samples, if there are as many, estimate the factors
FACTOR_DECAY = 0.8  # of their running average
VALUE_SCALE_DECAY = 0.9
LOG_STD_FISHER = 2.0  # of a Gaussian
MAX_LOG_STD_CHANGE = 0.25


def can_precondition(policy: ActorCriticPolicy) -> bool:
    """Return whether all weights of `policy` but log_std are in narrow layers, each used once."""
    probe = create_probe(policy)
    actor, critic = split_weights(policy)
    actor = [weight for weight in actor if weight is not getattr(policy, "log_std", None)]
    for weights, evaluate in [(actor, policy.get_distribution), (critic, policy.predict_values)]:
        layers = list(kronecker.find_layers(policy, weights).values())
        if not layers or 2 * len(layers) != len(weights):
            return False
        if max(max(layer.weight.shape) for layer in layers) > kronecker.MAX_LAYER_WIDTH:
            return False
        _, calls = kronecker.trace_layers(layers, partial(evaluate, probe))  # type: ignore[arg-type]
        if not all(len(call) == 1 and call[0][0].ndim == 2 for call in calls):
            return False
    return True


def initialize_weights(policy: ActorCriticPolicy) -> None:
    """Start the values at zero, and the actor's hidden layers nearer to their linear range."""
    head = policy.value_net
    if isinstance(head, nn.Linear) and head.weight.requires_grad:
        # Random values would drown the first advantages of a task with small rewards.
        nn.init.zeros_(head.weight)
    if policy.ortho_init:  # otherwise the weights may be the user's own
        layers = kronecker.find_layers(policy.mlp_extractor, split_weights(policy).actor)
        for layer in layers.values():
            layer.weight.data *= HIDDEN_WEIGHT_SCALE


def update_actor(objective: ActorObjective, agent: Any) -> Descent:
    """Fit the means or logits; then move a Gaussian's log_std, around the old means.

    Fitted jointly, the standard deviation shrinks as the means overfit the sampled actions, and
    exploration soon ends.
    """
    layers = kronecker.find_layers(objective.policy, objective.weights)
    factors = _average_factors(
        layers, objective.compute_log_likelihoods, objective.sample_count, agent
    )
    inverses = [kronecker.invert_factors(pair, ACTOR_DAMPING) for pair in factors]
    initial_loss = objective.compute_initial_loss()
    fit_means = partial(
        minimize_loss,
        objective.compute_loss,
        _list_weights(layers),
        agent.n_epochs,
        agent.step_sizes["actor"],
        agent.armijo_c,
        initial_loss,
        partial(kronecker.precondition_gradient, inverses),
    )
    log_std = getattr(objective.policy, "log_std", None)
    if not any(weight is log_std for weight in objective.weights):
        return fit_means()

    assert log_std is not None
    [gradient] = torch.autograd.grad(
        initial_loss, log_std, retain_graph=True, materialize_grads=True
    )
    descent = fit_means()
    start = log_std.detach().clone()
    # This decays faster than eta, as the means' steps shrink with the standard deviation.
    step = agent.std_rate * objective.eta / agent.compute_decay_divisor()
    change = -step * gradient / LOG_STD_FISHER
    log_std.data += change.clamp(-MAX_LOG_STD_CHANGE, MAX_LOG_STD_CHANGE)
    return descent._replace(loss=shrink_until_finite(objective.compute_loss, [log_std], [start]))


def update_critic(objective: CriticObjective, agent: Any) -> Descent:
    """Fit the values, with a damping that does not depend on the scale of the rewards."""
    scale = _update_value_scale(objective.returns, agent.optimizer_state)
    layers = kronecker.find_layers(objective.policy, objective.weights)
    factors = _average_factors(layers, objective.predict_values, objective.sample_count, agent)
    inverses = []
    for layer, (inputs, gradients) in zip(layers.values(), factors, strict=True):
        # The output layer's weights grow with the values, and so do all gradients before it.
        variance = 1.0 if layer is objective.policy.value_net else scale**2
        inverse = kronecker.invert_factors(Factors(inputs, gradients / variance), CRITIC_DAMPING)
        inverses.append(Factors(inverse.inputs, inverse.output_gradients / variance))
    return _fit_minibatches(objective, _list_weights(layers), inverses, agent)


def _fit_minibatches(
    objective: CriticObjective, weights: list[Tensor], inverses: list[Factors], agent: Any
) -> Descent:
    """Run each of the critic's line searches on its own random sample, as large as one rollout."""
    batch_size = max(agent.n_steps * agent.n_envs, MIN_CRITIC_BATCH_SIZE)
    precondition = partial(kronecker.precondition_gradient, inverses)
    step = agent.step_sizes["critic"]
    for _ in range(agent.n_epochs):
        rows = agent.rng.permutation(objective.sample_count)[:batch_size]
        batch = objective.create_minibatch(torch.as_tensor(rows, device=agent.device))
        descent = minimize_loss(
            batch.compute_loss, weights, 1, step, agent.armijo_c, precondition=precondition
        )
        if descent.failed:
            break
        step = descent.step
    return descent


def _update_value_scale(returns: Tensor, state: dict[str, Any]) -> float:
    scale = float(returns.std(correction=0)) or float(returns.abs().max())
    scale += VALUE_SCALE_DECAY * ((state.get("value_scale") or scale) - scale)
    state["value_scale"] = scale
    return scale or 1.0


def _average_factors(
    layers: dict[str, nn.Linear],
    compute_outputs: Callable[[slice], Tensor],
    sample_count: int,
    agent: Any,
) -> list[Factors]:
    """Fold this batch's factors into the running averages in the agent's state; return those."""
    # An odd stride visits every one of 2, 4, 8, ... interleaved environments.
    rows = slice(None, None, max(1, sample_count // FACTOR_SAMPLE_COUNT - 1) | 1)
    estimates = kronecker.estimate_factors(list(layers.values()), partial(compute_outputs, rows))
    averages = []
    for name, estimate in zip(layers, estimates, strict=True):
        previous = agent.optimizer_state.get(name, estimate)
        pairs = zip(estimate, previous, strict=True)
        agent.optimizer_state[name] = [new.lerp(old.to(new), FACTOR_DECAY) for new, old in pairs]
        averages.append(Factors(*agent.optimizer_state[name]))
    return averages


def _list_weights(layers: dict[str, nn.Linear]) -> list[Tensor]:
    return [weight for layer in layers.values() for weight in (layer.weight, layer.bias)]
