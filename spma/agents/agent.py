"""The actor-critic of Appendices D and E. SPMA, MDPO and SPG differ only in their surrogate."""

import math
from inspect import signature
from typing import Any, ClassVar, Self

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, PyTorchObs, Schedule
from stable_baselines3.common.utils import explained_variance
from torch import Tensor

from ..validation import make_unknown_name_error
from . import advantages, history, lambdas, optimizers, policies, setup, surrogates
from .advantages import to_batch
from .fast.batch import limit_threads
from .fast.collector import FastRollouts
from .model_compatibility import ModelFile, read_saved_model
from .normalise import update_statistics
from .objectives import ActorObjective, CriticObjective
from .optimizers.line_search import INITIAL_STEP, Descent
from .settings import apply_preset, check_settings, complete_saved_settings


class MirrorAscent(FastRollouts):
    """After each rollout, a few steps on the actor's surrogate and on the critic's error.

    Args:
        policy: "MlpPolicy", "CnnPolicy", "MultiInputPolicy" or an SB3 actor-critic policy class.
        env: An environment, a vector of them, or a Gymnasium id.
        eta: The first step size, or a function from the progress remaining (1 to 0) to each.
        preset: "paper" gives the authors' agent. Other arguments override its settings.
        surrogate: A function as in `spma.agents.surrogates`, the name of one there, or
            "module:name".
        optimizer: "kfac", "armijo" or "adam". By default K-FAC, unless the observations are
            images or the networks are not MLPs; then Adam.
        eta_decay: Update t, from 0, divides a numeric `eta` by sqrt(1 + eta_decay * t).
        n_steps: Steps of each environment per rollout.
        n_epochs: Line searches, or Adam's epochs, per rollout for each network: the paper's m.
        gamma: The discount.
        gae_lambda: The lambda of generalised advantage estimation. By default it lies between 0.8
            and 0.95, and is lower the faster the observations changed in the previous rollout.
        critic_rollouts: The number of recent rollouts that the critic fits.
        max_kl: No update has a larger estimated KL divergence from the rollout's policy. None
            removes this guard against an unbounded surrogate.
        armijo_c: The fraction of the predicted gain that a line search's step must achieve.
        std_rate: K-FAC's first step on a Gaussian's log standard deviation, as a fraction of `eta`.
            `eta_decay` lowers this fraction too.
        learning_rate: Adam's step size, or a schedule.
        batch_size: The size of Adam's minibatches.
        initial_std: A Gaussian's first standard deviation, as a fraction of half the action range.
            None, or a `log_std_init` in `policy_kwargs`, leaves it to SB3.
        normalize_advantage: Standardise each rollout's advantages.
        filter_noise: Keep that from amplifying mere error of the critic into a full step, and
            weight each rollout by its advantages' standard deviation relative to recent rollouts'.
        normalize_observations: Standardise Box observations other than images, by statistics that
            are saved in the model. By default, yes unless a VecNormalize already does or the
            features extractor is your own.

    The other arguments are as in Stable-Baselines3. Raises ValueError for an invalid setting.
    """

    method: ClassVar[str]  # also the name of the default surrogate
    identifying_setting = "surrogate"
    policy_aliases: ClassVar = {
        "MlpPolicy": policies.MlpPolicy,
        "CnnPolicy": policies.CnnPolicy,
        "MultiInputPolicy": policies.MultiInputPolicy,
    }

    @apply_preset
    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | str,
        eta: float | Schedule = 1.0,
        *,
        preset: str | None = None,
        surrogate: surrogates.Surrogate | str | None = None,
        optimizer: str | None = None,
        eta_decay: float | None = 0.01,
        n_steps: int = 1024,
        n_epochs: int | None = None,
        gamma: float = 0.99,
        gae_lambda: float | None = None,
        critic_rollouts: int | None = None,
        max_kl: float | None = 0.5,
        armijo_c: float | None = None,
        std_rate: float | None = None,
        learning_rate: float | Schedule | None = None,
        batch_size: int | None = None,
        initial_std: float | None = 0.4,
        normalize_advantage: bool = True,
        filter_noise: bool = True,
        normalize_observations: bool | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        if learning_rate == 0 and optimizer in (None, "adam"):  # the others store 0 for "unused"
            raise ValueError("learning_rate must be positive, not 0")
        super().__init__(
            policy,
            env,
            n_steps=n_steps,
            gamma=gamma,
            gae_lambda=gae_lambda,  # type: ignore[arg-type]
            learning_rate=learning_rate or 0.0,  # SB3 requires a number
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            # SB3 requires these five, and this agent has no use for them.
            ent_coef=0.0,
            vf_coef=0.0,
            max_grad_norm=0.0,
            sde_sample_freq=-1,
            use_sde=False,
            _init_setup_model=False,
        )
        self.eta = eta
        self.surrogate = self.method if surrogate is None else surrogate
        self.optimizer: Any = optimizer
        self.eta_decay = eta_decay
        self.n_epochs: Any = n_epochs
        self.critic_rollouts: Any = critic_rollouts
        self.max_kl = max_kl
        self.armijo_c = armijo_c
        self.std_rate = std_rate
        self.batch_size = batch_size
        self.initial_std = initial_std
        self.normalize_advantage = normalize_advantage
        self.filter_noise = filter_noise
        self.normalize_observations = normalize_observations

        self.step_sizes = {"actor": INITIAL_STEP, "critic": INITIAL_STEP}  # the next first trials
        self.failed_searches = 0
        self.iteration_count = 0
        self.optimizer_state: dict[str, Any] = {}
        self.history: list[history.Rollout] = []
        self.has_vec_normalize = setup.normalizes_observations(self.env)
        self._saved_by = self.method
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        surrogates.resolve_surrogate(self.surrogate)
        check_settings(self)
        super()._setup_model()
        self.rollout_buffer.gae_lambda = self._get_lambdas().actor
        setup.configure_policy(self)

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        self.rollout_buffer.gae_lambda = self._get_lambdas().actor
        return super().collect_rollouts(*args, **kwargs)

    def train(self) -> None:
        """Run one iteration of Appendix D on the rollout in the buffer."""
        buffer = self.rollout_buffer
        observations = to_batch(buffer.observations, self.device)
        if self.policy.training:  # a line search needs equal losses from equal weights
            self.policy.set_training_mode(False)
        with limit_threads(self.policy):
            self._update_actor(observations)
            self._update_critic(observations)
            # Only now, so that a rollout and its update see the same statistics.
            update_statistics(self.policy, observations)
        if self.gae_lambda is None:
            self.optimizer_state["lambdas"] = list(lambdas.select_lambdas(buffer))
        self._n_updates += self.n_epochs
        self.iteration_count += 1

        self.logger.record("train/gae_lambda", buffer.gae_lambda)
        self.logger.record("train/failed_searches", self.failed_searches)
        critic_fit = explained_variance(buffer.values.ravel(), buffer.returns.ravel())
        self.logger.record("train/explained_variance", critic_fit)
        if hasattr(self.policy, "log_std"):
            self.logger.record("train/std", self.policy.log_std.exp().mean().item())

    def _get_lambdas(self) -> lambdas.Lambdas:
        if self.gae_lambda is not None:
            return lambdas.Lambdas(self.gae_lambda, self.gae_lambda)
        return lambdas.Lambdas(*self.optimizer_state.get("lambdas", lambdas.DEFAULT_LAMBDAS))

    def _update_actor(self, observations: PyTorchObs) -> None:
        eta = self._get_eta()
        self.logger.record("train/eta", eta)
        if eta == 0:  # where a linear schedule ends
            return
        actions = to_batch(self.rollout_buffer.actions, self.device).float()
        if not self.action_space.shape:
            actions = actions.ravel()
        A = self._get_advantages()
        surrogate = surrogates.resolve_surrogate(self.surrogate)
        objective = ActorObjective(
            self.policy, observations, actions, A, surrogate, eta, self.max_kl
        )
        descent = optimizers.BY_NAME[self.optimizer].update_actor(objective, self)
        self._record_descent("actor", descent)
        self.logger.record("train/approx_kl", objective.get_kl(descent.loss))

    def _update_critic(self, observations: PyTorchObs) -> None:
        returns = to_batch(self.rollout_buffer.returns, self.device)
        if self.critic_rollouts > 1:
            rollout = history.copy_rollout(
                self.rollout_buffer, self._last_obs, self._last_episode_starts
            )
            self.history = [*self.history, rollout][-self.critic_rollouts :]
            observations, returns = history.compute_targets(
                self.policy, self.history, self.gamma, self._get_lambdas().critic
            )
        objective = CriticObjective(self.policy, observations, returns)
        descent = optimizers.BY_NAME[self.optimizer].update_critic(objective, self)
        self._record_descent("critic", descent)

    def compute_decay_divisor(self) -> float:
        """Return the number by which `eta_decay` divides this update's step sizes."""
        if callable(self.eta):
            return 1.0
        return math.sqrt(1 + (self.eta_decay or 0) * self.iteration_count)

    def _get_eta(self) -> float:
        if not callable(self.eta):
            return self.eta / self.compute_decay_divisor()
        eta = self.eta(max(self._current_progress_remaining, 0))
        if not 0 <= eta < math.inf:
            raise ValueError(f"the schedule gave eta = {eta}, which must be finite and >= 0")
        return eta

    def _get_advantages(self) -> Tensor:
        buffer = self.rollout_buffer
        A = to_batch(buffer.advantages, self.device)
        if not self.normalize_advantage:
            return A
        if not self.filter_noise:
            return advantages.standardize_advantages(A)
        A = advantages.standardize_advantages(A, advantages.estimate_rounding_noise(buffer.returns))
        A *= advantages.update_relative_std(buffer.advantages, self.optimizer_state)
        if isinstance(self.action_space, spaces.Box):
            return A
        return advantages.clip_to_attainable(A, to_batch(buffer.log_probs, self.device))

    def _record_descent(self, network: str, descent: Descent) -> None:
        if not math.isfinite(descent.loss):
            raise ValueError(
                f"the {network}'s loss is {descent.loss}: check the surrogate and the rewards"
            )
        self.step_sizes[network] = descent.step
        self.failed_searches += descent.failed
        self.logger.record(f"train/{network}_loss", descent.loss)
        self.logger.record(f"train/{network}_step_size", descent.step)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """As in SB3. Raises ValueError if `env` would normalise observations a second time."""
        setup.check_normalization(self, env)
        super().set_env(env, force_reset)
        self.history = []

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "history", "optimizer_state"]

    def learn(  # type: ignore[override]
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for at least `total_timesteps` steps, in whole rollouts."""
        name = tb_log_name or type(self).__name__
        return super().learn(
            total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar
        )

    @classmethod
    def load(cls, path: ModelFile, *args: Any, **kwargs: Any) -> Self:  # type: ignore[override]
        """As in SB3, but raises ValueError for a keyword that is not a setting.

        A model that another of SPMA, MDPO and SPG saved continues with this class's surrogate.
        """
        valid_names = [*signature(cls).parameters, *signature(BaseAlgorithm.load).parameters]
        for name in kwargs.keys() & {"preset", "initial_std"}:
            raise ValueError(f"{name} has no effect on a saved model: give it to the constructor")
        for name in kwargs.keys() - valid_names:
            raise make_unknown_name_error("setting", name, valid_names)
        if saved := read_saved_model(path):
            kwargs = complete_saved_settings(saved.settings, kwargs)
        model = super().load(path, *args, **kwargs)
        overrides = kwargs | (kwargs.get("custom_objects") or {})
        if model._saved_by != cls.method and "surrogate" not in overrides:
            model.surrogate = cls.method
        model._saved_by = cls.method
        return model


class SPMA(MirrorAscent):
    """Softmax policy mirror ascent: the log-sum-exp mirror map."""

    method = "spma"


class MDPO(MirrorAscent):
    """Mirror descent policy optimisation: the negative-entropy mirror map."""

    method = "mdpo"


class SPG(MirrorAscent):
    """Softmax policy gradient: the Euclidean mirror map."""

    method = "spg"
