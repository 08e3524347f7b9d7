"""The K-FAC preconditioner against exact curvature, and the choice of optimiser."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.distributions import Categorical

from spma.agents import SPMA, surrogates
from spma.agents.advantages import update_relative_std
from spma.agents.optimizers import kronecker

IMAGE = Box(0, 255, (36, 36, 1), np.uint8)


def solve_with_exact_fisher(layer, compute_outputs, gradient):
    rows = []
    for output in compute_outputs():
        weight, bias = torch.autograd.grad(output, [layer.weight, layer.bias], retain_graph=True)
        rows.append(torch.cat([weight.ravel(), bias]))
    jacobian = torch.stack(rows)
    fisher = jacobian.T @ jacobian / len(jacobian)
    return torch.linalg.solve(fisher, torch.cat([gradient[0].ravel(), gradient[1]]))


def solve_with_kfac(layer, compute_outputs, gradient):
    [factors] = kronecker.estimate_factors([layer], compute_outputs)
    inverses = [kronecker.invert_factors(factors, damping=1e-24)]
    weight, bias = kronecker.precondition_gradient(inverses, gradient)
    return torch.cat([weight.ravel(), bias])


@pytest.mark.parametrize("kind", ["gaussian", "categorical", "regression"])
def test_preconditioner_equals_exact_fisher_when_scores_do_not_depend_on_the_input(kind):
    """Pairing every input with every score makes the Kronecker factorisation exact."""
    layer = nn.Linear(3, 1 if kind == "regression" else 2).double()
    inputs = torch.randn(6, 3).double().repeat_interleave(3, 0)
    noise = torch.randn(3, 2).double().repeat(6, 1)
    if kind == "categorical":
        nn.init.zeros_(layer.weight)

    def compute_outputs():
        outputs = layer(inputs)
        if kind == "gaussian":
            return -0.5 * (outputs.detach() + noise - outputs).square().sum(1)
        if kind == "categorical":  # a third logit of 0 makes the matrix invertible
            return Categorical(logits=nn.functional.pad(outputs, (0, 1))).log_prob(
                torch.arange(18) % 3
            )
        return outputs.ravel()

    gradient = [torch.randn_like(layer.weight), torch.randn_like(layer.bias)]
    expected = solve_with_exact_fisher(layer, compute_outputs, gradient)
    torch.testing.assert_close(solve_with_kfac(layer, compute_outputs, gradient), expected)


class ConvolutionExtractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 2)
        self.convolution = nn.Conv1d(1, 1, 1)

    def forward(self, observations):
        return self.convolution(observations[:, None])[:, 0]


class RepeatedLayerExtractor(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 2)
        self.layer = nn.Linear(2, 2)

    def forward(self, observations):
        return self.layer(self.layer(observations))


@pytest.mark.parametrize(
    ("policy", "space", "policy_kwargs", "expected"),
    [
        ("MlpPolicy", None, {"activation_fn": nn.ELU}, "kfac"),
        ("MlpPolicy", Discrete(5), {}, "kfac"),
        ("MultiInputPolicy", Dict(a=Discrete(2), b=Box(0, 1, (2,))), {}, "kfac"),
        ("MlpPolicy", Discrete(2000), {}, "adam"),
        ("CnnPolicy", IMAGE, {}, "adam"),
        ("MlpPolicy", None, {"features_extractor_class": ConvolutionExtractor}, "adam"),
        ("MlpPolicy", None, {"features_extractor_class": RepeatedLayerExtractor}, "adam"),
    ],
)
def test_default_optimizer_suits_the_network(policy, space, policy_kwargs, expected, random_env):
    settings = {"n_steps": 16, "policy_kwargs": policy_kwargs}
    assert SPMA(policy, random_env(space), **settings).learn(32).optimizer == expected
    if expected == "adam":
        with pytest.raises(ValueError, match=r"nn\.Linear"):
            SPMA(policy, random_env(space), optimizer="kfac", **settings)


def compute_chi_squared(A, change, eta):
    ratio = change.log_ratio.exp()
    return A * ratio - (ratio - 1) ** 2 / (2 * eta)


@pytest.mark.parametrize("optimizer", ["kfac", "adam"])
@pytest.mark.parametrize("surrogate", [*surrogates.BY_NAME, compute_chi_squared])
def test_every_surrogate_improves(surrogate, optimizer, random_env):
    model = SPMA(
        "MlpPolicy", random_env(), surrogate=surrogate, optimizer=optimizer, n_steps=256, seed=0
    )
    assert model.learn(256).logger.name_to_value["train/actor_loss"] < 0
    assert model.predict(np.ones(2), deterministic=True)[0] > 0


def test_kfac_is_invariant_to_the_scale_of_rewards():

    def train_and_act(scale):
        env = gymnasium.wrappers.TransformReward(
            gymnasium.make("Pendulum-v1"), lambda reward: scale * reward
        )
        model = SPMA("MlpPolicy", env, n_steps=256, seed=0).learn(768)
        return model.predict(np.eye(3), deterministic=True)[0]

    np.testing.assert_allclose(train_and_act(2.0**-10), train_and_act(2.0**10), atol=0.01)


@pytest.mark.parametrize(("optimizer", "expected_gain"), [("kfac", 0.6), ("armijo", 1)])
def test_only_kfac_shrinks_the_hidden_weights_of_the_actor(optimizer, expected_gain):
    networks = SPMA("MlpPolicy", "CartPole-v1", optimizer=optimizer).policy.mlp_extractor
    for network, gain in [(networks.policy_net, expected_gain), (networks.value_net, 1)]:
        singular_values = torch.linalg.svdvals(network[2].weight.detach())
        np.testing.assert_allclose(singular_values, gain * 2**0.5, rtol=1e-4)


def test_rollouts_are_weighted_by_their_relative_std():
    state = {}
    stds = [0, 3, 3, 0.3, 300]
    weights = [update_relative_std(np.array([-std, std]), state) for std in stds]
    assert weights == pytest.approx([1, 1, 1, 0.3 / (0.9 * 3 + 0.1 * 0.3), 2])


def test_initial_policy_fits_the_action_range(random_env):
    space = Box(np.float32([-0.5, 10, -100]), np.float32([0.5, 12, 100]))
    policy = SPMA("MlpPolicy", random_env(actions=space)).policy
    np.testing.assert_allclose(policy.log_std.exp().detach(), [0.2, 0.4, 1], rtol=1e-6)
    np.testing.assert_allclose(policy.action_net.bias.detach(), [0, 11, 0])


def test_loading_with_another_optimizer_takes_its_defaults(tmp_path):
    SPMA("MlpPolicy", "CartPole-v1", n_steps=32).learn(32).save(tmp_path / "model")
    model = SPMA.load(tmp_path / "model", "CartPole-v1", optimizer="adam").learn(32)
    assert (model.learning_rate, model.std_rate) == (3e-4, None)
