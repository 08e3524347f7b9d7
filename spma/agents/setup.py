"""The settings of an agent that depend on its policy and its environment."""

from typing import Any

from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from .normalise import Normalised, add_statistics, has_stock_extractor
from .optimizers import kfac, kronecker
from .policies import initialize_gaussian, split_weights
from .settings import apply_optimizer_defaults
from .validation import list_subspaces


def configure_policy(agent: Any) -> None:
    """Resolve the settings of `agent` that are None, and prepare its newly built policy."""
    policy = agent.policy
    policy.set_training_mode(False)
    if agent.normalize_observations is None:
        agent.normalize_observations = not agent.has_vec_normalize and has_stock_extractor(policy)
    if agent.normalize_observations:
        add_statistics(policy)
    check_normalization(agent, agent.env)
    split_weights(policy)  # raises if a network cannot train

    agent.optimizer = _select_optimizer(policy, agent.optimizer)
    apply_optimizer_defaults(agent)
    agent._setup_lr_schedule()
    if agent.initial_std and "log_std_init" not in agent.policy_kwargs:
        initialize_gaussian(policy, agent.initial_std)
    if agent.optimizer == "kfac":
        kfac.initialize_weights(policy)


def _select_optimizer(policy: ActorCriticPolicy, requested: str | None) -> str:
    if requested == "kfac" and not kfac.can_precondition(policy):
        raise ValueError(
            'optimizer="kfac" needs every weight to be in an nn.Linear with a bias, at most '
            f'{kronecker.MAX_LAYER_WIDTH} wide and used once: use optimizer="adam"'
        )
    if requested:
        return requested
    has_images = any(map(is_image_space, list_subspaces(policy.observation_space).values()))
    return "kfac" if not has_images and kfac.can_precondition(policy) else "adam"


def normalizes_observations(env: GymEnv | None) -> bool:
    """Return whether `env` has a VecNormalize that standardises observations."""
    return isinstance(env, VecEnv) and getattr(unwrap_vec_normalize(env), "norm_obs", False)


def check_normalization(agent: Any, env: GymEnv | None) -> None:
    """Raise ValueError if `agent` was built to normalise raw observations, and `env` does too."""
    has_statistics = isinstance(agent.policy.pi_features_extractor, Normalised)
    if has_statistics and normalizes_observations(env) and not agent.has_vec_normalize:
        raise ValueError(
            "this model normalises raw observations itself (normalize_observations=True), and "
            "the VecNormalize would do so again: give it norm_obs=False"
        )
