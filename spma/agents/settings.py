"""The valid values of an agent's settings, their defaults for each optimiser, and the presets."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import Field

from ..validation import make_unknown_name_error

# What a model or a stored run means if it lacks one of these settings.
IMPLIED_SETTINGS = frozendict(
    optimizer="armijo",
    eta_decay=None,
    critic_rollouts=1,
    initial_std=None,
    filter_noise=False,
)
# The authors' MuJoCo agent (Asad et al. 2025, Table 2). Every setting is listed, so that a change
# of the defaults leaves it alone.
PAPER_SETTINGS = IMPLIED_SETTINGS | frozendict(
    n_steps=2048,
    n_epochs=5,
    gamma=0.99,
    gae_lambda=0.95,
    max_kl=None,
    armijo_c=0.5,
    normalize_advantage=True,
    normalize_observations=False,
)
PAPER_SURROGATES = frozendict(spma="spma_authors", mdpo="mdpo", spg="spg")

# The value of a setting that is None. An optimiser refuses a setting that only others list.
OPTIMIZER_DEFAULTS: dict[str, dict[str, Any]] = {
    "armijo": {"n_epochs": 5, "critic_rollouts": 1, "armijo_c": 0.5},
    "kfac": {"n_epochs": 3, "critic_rollouts": 4, "armijo_c": 0.33, "std_rate": 0.6},
    "adam": {"n_epochs": 5, "critic_rollouts": 1, "learning_rate": 3e-4, "batch_size": 64},
}
OPTIMIZER_SETTINGS = sorted(set().union(*OPTIMIZER_DEFAULTS.values()))
UNUSED_POLICY_KWARGS = ("full_std", "use_expln")
ADAM_POLICY_KWARGS = ("optimizer_class", "optimizer_kwargs")


def merge_preset(settings: dict[str, Any], method: str) -> dict[str, Any]:
    """Return `settings` over those that their "preset" gives `method`: "spma", "mdpo" or "spg"."""
    name = settings.get("preset")
    if name is None:
        return settings
    if name != "paper":
        raise make_unknown_name_error("preset", str(name), ["paper"])
    preset = {**PAPER_SETTINGS, "surrogate": PAPER_SURROGATES[method]}
    if settings.get("optimizer") == "adam":
        del preset["armijo_c"]
    return preset | settings


def apply_preset[**P](constructor: Callable[P, None]) -> Callable[P, None]:
    """Make an agent's `constructor` take the keywords that a call omits from its `preset`."""

    @wraps(constructor)
    def construct(agent: Any, *args: Any, **kwargs: Any) -> None:
        constructor(agent, *args, **merge_preset(kwargs, agent.method))  # type: ignore[arg-type]

    return construct  # type: ignore[return-value]


def complete_saved_settings(saved: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `overrides`, with what else must be set to load a model with the `saved` settings."""
    settings: dict[str, Any] = {
        name: value for name, value in IMPLIED_SETTINGS.items() if name not in saved
    }
    saved_optimizer = (settings | saved)["optimizer"]
    if overrides.get("optimizer", saved_optimizer) != saved_optimizer:
        settings |= dict.fromkeys(OPTIMIZER_SETTINGS) | {"learning_rate": 0.0}
    return settings | overrides


def apply_optimizer_defaults(agent: Any) -> None:
    """Fill in the settings of `agent` that are None. Raises ValueError for any with no effect."""
    defaults = OPTIMIZER_DEFAULTS[agent.optimizer]
    unused_names = [name for name in UNUSED_POLICY_KWARGS if name in agent.policy_kwargs]
    if agent.optimizer != "adam":
        unused_names += [name for name in ADAM_POLICY_KWARGS if name in agent.policy_kwargs]
    for name in OPTIMIZER_SETTINGS:
        if not getattr(agent, name) and name in defaults:
            setattr(agent, name, defaults[name])
        elif getattr(agent, name) and name not in defaults:
            unused_names.append(name)
    if unused_names:
        raise ValueError(f"{unused_names[0]} has no effect with optimizer={agent.optimizer!r}")


type Count = Annotated[int, Field(ge=1)]
type Fraction = Annotated[float, Field(ge=0, le=1)]
type Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(pydantic.BaseModel, strict=True, validate_assignment=True):
    """Each field's description completes the sentence "NAME must be ..."."""

    eta: Positive | Callable = Field(description="positive, or a schedule")
    eta_decay: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = Field(
        description="at least 0"
    )
    optimizer: Literal[*OPTIMIZER_DEFAULTS] | None = Field(  # type: ignore[valid-type]
        description=f"one of {', '.join(OPTIMIZER_DEFAULTS)}"
    )
    n_steps: Count = Field(description="a positive integer")
    n_epochs: Count | None = Field(description="a positive integer")
    critic_rollouts: Count | None = Field(description="a positive integer")
    batch_size: Count | None = Field(description="a positive integer")
    learning_rate: Fraction | Callable = Field(description="between 0 and 1, or a schedule")
    gamma: Fraction = Field(description="between 0 and 1")
    gae_lambda: Fraction | None = Field(description="between 0 and 1")
    max_kl: Annotated[float, Field(gt=0)] | None = Field(description="positive, or None")
    armijo_c: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        description="strictly between 0 and 1"
    )
    initial_std: Positive | None = Field(description="positive, or None")
    std_rate: Positive | None = Field(description="positive")
    filter_noise: bool = Field(description="a boolean")
    normalize_advantage: bool = Field(description="a boolean")
    normalize_observations: bool | None = Field(description="a boolean, or None")


def check_values(values: dict[str, Any]) -> None:
    """Raise ValueError, naming the setting, if one of `values` that `Settings` lists is invalid."""
    for name, field in Settings.model_fields.items():
        if name in values:
            try:
                setattr(Settings.model_construct(), name, _unwrap_scalar(values[name]))
            except pydantic.ValidationError:
                message = f"{name} must be {field.description}, not {values[name]!r}"
                raise ValueError(message) from None


def check_settings(agent: Any) -> None:
    """Raise ValueError, naming the setting and its value, if one of `agent`'s is invalid."""
    check_values(vars(agent))
    if agent.normalize_advantage and agent.n_steps * agent.n_envs < 2:
        raise ValueError("normalize_advantage needs n_steps * n_envs to be at least 2, not 1")


def _unwrap_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
