# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Beyond the paper: a stronger agent
#
# The paper's agent is built to compare mirror maps, not to win. It solves each surrogate with five
# gradient steps, and {doc}`surrogates` showed that even on a table those leave most of the update
# undone. What does SPMA achieve if we solve its surrogate better?
#
# This chapter measures what five steps miss in a network, gives the same line search a better
# direction, and sets the result beside PPO {cite:p}`schulman2017proximal` and TRPO
# {cite:p}`schulman2015trust`. That agent is what `SPMA("MlpPolicy", env)` gives you. It is ours, not
# the authors', and only {ref}`stronger-adam` tests a claim of theirs.

# %% tags=["parameters"]
from spma.publish.parameter_types import Above, Float, Int, ListOf

env: str = "Hopper-v5"  # Environment of the single update, with continuous actions
warmup_steps: Int[1, 1_000_000] = 20_000  # Steps of training before that update
eta: Float[Above[0], None] = 0.5  # Its step size
epoch_counts: ListOf[Int[1, 1000], 2, 20] = [
    1,
    2,
    5,
    10,
    30,
]  # Numbers of steps to try, the paper's m
rollout_count: Int[2, 100] = (
    16  # Rollouts from the same policy, on which updates are fitted and tested
)
seed: Int[0, None] = 0  # Seed of the agent
run_mujoco: bool = False  # Train the studies' missing runs, which takes hours
results: str = ""  # Directory of the studies' results, if not the book's own

# %%
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from scipy.stats import gmean

from spma import plots
from spma.agents import SPMA, optimizers, surrogates
from spma.agents.advantages import standardize_advantages, to_batch
from spma.agents.objectives import ActorObjective
from spma.agents.optimizers import kfac, kronecker
from spma.publish import page
from spma.study import figures, report, statistics
from spma.study.stored import StoredStudy, format_pending_note, tabulate_budgets

page.begin()
torch.set_num_threads(1)  # threads only add overhead on networks this small
solver_styles = {
    "armijo": {"label": "Gradient", "color": plots.SPARE_COLORS[2], "linestyle": "--"},
    "kfac": plots.style("spma") | {"label": "K-FAC"},
}

# %% [markdown]
# ## What five gradient steps miss
#
# SPMA's surrogate is $\mathbb{E}_t[A \log u]$ less the KL divergence over $\eta$. Expand the first term
# to first order in a change $\delta$ of the weights, and the second, which dominates the curvature
# when $\eta$ is small, to second order:
#
# $$
# \ell_t(\theta_t + \delta) - \ell_t(\theta_t) \approx \langle G, \delta \rangle - \frac{\delta^\top F \delta}{2 \eta}.
# $$ (stronger-quadratic)
#
# Here $G$ is the policy gradient, and $F = \mathbb{E}_t[g g^\top]$ is the *Fisher matrix* of the scores
# $g = \nabla_\theta \log \pi_t(a \mid s)$. The maximum lies at $\delta = \eta F^{-1} G$, the natural
# gradient {cite:p}`kakade2001natural`. (With fewer samples than weights, read $F^{-1}$ as the pseudo-inverse.)
#
# Gradient ascent on this parabola treats each eigenvector of $F$ separately. Along one with eigenvalue
# $\lambda$, a step of length $\zeta$ multiplies the distance to the maximum by $1 - \zeta \lambda / \eta$.
# A constant step must stay below $2 \eta / \lambda_{\max}$, or it diverges along the stiffest direction.
# At half that length, $m$ steps cover the share
#
# $$
# 1 - \Big(1 - \frac{\lambda}{\lambda_{\max}}\Big)^m \le m \, \frac{\lambda}{\lambda_{\max}}
# $$ (stronger-share)
#
# of the way. A line search gains a small factor on this, by taking long steps while the stiff directions
# are nearly solved. Even so, five steps do little along a direction whose eigenvalue is a hundredth of the
# largest. How many of a real network's directions are like that? We train an agent briefly, stop its updates, and
# collect rollouts from the one policy. The standard deviations stay fixed, so only the means are fitted.


# %% tags=["show-input"]
def collect_rollouts(env, warmup_steps, rollout_count, seed):
    """Return a partly trained policy, and its rollouts as (observations, actions, advantages)."""
    model = SPMA("MlpPolicy", env, seed=seed, device="cpu")
    if not hasattr(model.policy, "log_std"):
        raise ValueError(f"env must have continuous actions, but {env} has {model.action_space}")
    model.learn(warmup_steps)
    buffer = model.rollout_buffer
    rollouts = []

    def record_rollout():
        arrays = buffer.observations, buffer.actions, buffer.advantages
        observations, actions, A = (to_batch(array.copy(), "cpu") for array in arrays)
        rollouts.append((observations, actions, standardize_advantages(A)))

    model.train = record_rollout  # in place of the update
    model.learn(rollout_count * model.n_steps, reset_num_timesteps=False)
    model.policy.log_std.requires_grad_(False)
    return model.policy, rollouts


policy, rollouts = collect_rollouts(env, warmup_steps, rollout_count, seed)

# %% [markdown]
# ## A better direction
#
# If we step along $P G$ in place of $G$, the eigenvalues that matter are those of $P F$. The ideal,
# $P = F^{-1}$, has a row for every weight. *Kronecker-factored approximate curvature*, or K-FAC
# {cite:p}`martens2015optimizing`, gets much of it from two small matrices for each layer.
#
# For one sample, the score of a linear layer is $d x^\top$, where $x$ is the layer's input and $d$ the
# gradient at its output. K-FAC ignores the other layers, and treats $x$ and $d$ as independent. The
# layer's block of $F$ is then the Kronecker product of $X = \mathbb{E}_t[x x^\top]$ and
# $D = \mathbb{E}_t[d d^\top]$, and its gradient $G$, as a matrix, becomes
#
# $$
# (D + \epsilon_D I)^{-1} \, G \, (X + \epsilon_X I)^{-1}.
# $$ (stronger-kfac)
#
# The *damping* terms keep it from amplifying directions that the rollout hardly determines. ACKTR
# {cite:p}`wu2017scalable` takes one such step on the policy gradient. We take a few on SPMA's surrogate,
# with the paper's line search, which still chooses their length.
#
# With $n$ samples, $P F$ has the same non-zero eigenvalues as the $n \times n$ matrix of the products
# $g_i^\top P g_j / n$, and those factor by layer too.


# %% tags=["show-input"]
def compute_spectra(objective, damping):
    """Return the eigenvalues of F and of PF, each relative to its largest."""
    layers = list(kronecker.find_layers(objective.policy, objective.weights).values())
    scores, calls = kronecker.trace_layers(layers, lambda: objective.compute_log_likelihoods(...))
    gradients = torch.autograd.grad(scores.sum(), [output for [(_, output)] in calls])
    n = objective.sample_count
    products = {"armijo": 0, "kfac": 0}
    for [(inputs, _)], d in zip(calls, gradients, strict=True):
        x = torch.nn.functional.pad(inputs, (0, 1), value=1.0)  # the bias has a constant input
        factors = kronecker.Factors(x.T @ x / n, d.T @ d / n)
        X_inverse, D_inverse = kronecker.invert_factors(factors, damping)
        products["armijo"] += (x @ x.T) * (d @ d.T)
        products["kfac"] += (x @ X_inverse @ x.T) * (d @ D_inverse @ d.T)
    spectra = pd.DataFrame({key: torch.linalg.eigvalsh(M).flip(0) for key, M in products.items()})
    return spectra / spectra.max()


objective = ActorObjective(policy, *rollouts[0], surrogates.spma, eta, max_kl=None)
spectra = compute_spectra(objective, kfac.ACTOR_DAMPING)

# %%
fig, [ax] = plots.create_panels(1)
for solver, eigenvalues in spectra.items():
    ax.loglog(spectra.index + 1, eigenvalues, **solver_styles[solver])
ax.axhline(0.1, color="grey", linestyle=":")
ax.set(xlabel="rank", ylabel="eigenvalue / largest", ylim=(1e-4, 1.5))
plots.add_legend(fig)
page.figure(
    fig,
    "stronger-spectrum",
    caption=f"""The curvature of the surrogate on one rollout of {page.escape(env)}, as each solver
    sees it. The dotted line marks a tenth of the largest eigenvalue.""",
    alt="Two falling curves of eigenvalues against their rank, on logarithmic axes.",
)
direction_counts = (spectra > 0.1).sum()
for solver, count in direction_counts.items():
    page.record(f"directions_{solver}", int(count), description="Above a tenth of the largest")
weight_count = sum(weight.numel() for weight in objective.weights)
page.text(f"""The actor has {weight_count:,} weights. In {{numref}}`stronger-spectrum`, the gradient has
{direction_counts["armijo"]} directions above the line, and K-FAC has {direction_counts["kfac"]}.""")

# %% [markdown]
# ### Is a better fit a better update?
#
# Not necessarily. Estimated advantages are mostly noise, and a good solver fits noise well. So we fit
# the surrogate on one rollout, and measure the improvement that it predicts, $\mathbb{E}_t[A \log u]$, on
# all the others. To first order, fitting noise adds nothing to that on average.


# %% tags=["show-input"]
def compute_improvement(A, change, eta):
    return A * change.log_ratio


def measure_updates(policy, rollouts, eta, epoch_counts, fit_count=8):
    """Fit each of the first `fit_count` rollouts with each solver. Return a row for each fit."""
    initial_weights = deepcopy(policy.state_dict())
    rows = []
    for index, rollout in enumerate(rollouts[:fit_count]):
        others = map(torch.cat, zip(*rollouts[:index], *rollouts[index + 1 :], strict=True))
        test = ActorObjective(policy, *others, compute_improvement, eta, max_kl=None)
        for solver in ["armijo", "kfac"]:
            for m in epoch_counts:
                fit = ActorObjective(policy, *rollout, surrogates.spma, eta, max_kl=None)
                state = {"step_sizes": {"actor": 1.0}, "optimizer_state": {}}
                agent = SimpleNamespace(n_epochs=m, armijo_c=0.5, **state)
                descent = optimizers.BY_NAME[solver].update_actor(fit, agent)
                rows.append((solver, m, -descent.loss, -test.compute_loss().item()))
                policy.load_state_dict(initial_weights)
    return pd.DataFrame(rows, columns=["solver", "m", "surrogate", "improvement"])


updates = measure_updates(policy, rollouts, eta, epoch_counts)

# %%
fig, axes = plots.create_panels(2)
titles = {"surrogate": "On the fitted rollout", "improvement": "On the others"}
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    plots.draw_lines(ax, updates, x="m", y=column, by="solver", styles=solver_styles, title=title)
    ax.set(xlabel="Armijo steps $m$", xscale="log")
    ax.set_xticks(epoch_counts, map(str, epoch_counts))
    ax.minorticks_off()
plots.add_legend(fig)
page.figure(
    fig,
    "stronger-fit",
    caption=rf"""One update at $\eta = {eta:g}$, in standard deviations of the advantages. Each band is
    a 95% interval over the fitted rollouts.""",
    alt="For each solver, the surrogate and the improvement on other rollouts, against the steps taken.",
)
page.record_curves(
    updates.groupby(["solver", "m"], as_index=False).mean(), x="m", y="improvement", by="solver"
)
paper_m = min(epoch_counts, key=lambda m: abs(m - 5))
gains = updates[updates.m == paper_m].groupby("solver").mean()
ratios = gains.loc["kfac"] / gains.loc["armijo"]
page.record("surrogate_ratio", ratios.surrogate, description="K-FAC's over the gradient's")
improvements = updates[updates.m == paper_m].groupby("solver").improvement.apply(np.array)
lead, half_width = statistics.mean_interval(improvements["kfac"] - improvements["armijo"])
conclusion = "is clear" if abs(lead) > half_width else "is within the noise"
page.text(f"""After {paper_m} steps, K-FAC's surrogate is {ratios.surrogate:.1f} times the gradient's.
On the other rollouts its improvement is {page.number(gains.improvement["kfac"], 2)}, against
{page.number(gains.improvement["armijo"], 2)}. The paired difference, {page.number(lead, 2)} ±
{page.number(half_width, 2)}, {conclusion}. That interval leaves out the noise which the fits share through
their test rollouts.""")

# %% [markdown]
# What either solver gains on its own rollout is mostly noise, which points elsewhere in each update while the
# improvement adds up. More steps and a larger $\eta$ buy more of both ({ref}`stronger-noise`), so the agent
# stops after a few steps, and lowers $\eta$ as it goes.
#
# ## The agent
#
# The default agent is {prf:ref}`surrogates-agent` with these changes. {doc}`manual/own_agent` has the
# value of each setting.
#
# - **K-FAC** gives the direction of three line searches for each network, from running averages of $X$ and
#   $D$. The standard deviations take a fraction of a natural gradient step on their own, around the old
#   means. Fitted together with the means, they would shrink as those fit the noise.
# - **The critic** starts at zero, and replays the last few rollouts with targets from its current values.
#   Each of its steps fits a fresh random sample of them. Rollouts are half as long.
# - **GAE's $\lambda$ adapts** to the task. A step of Ant lasts six times as long as one of Hopper, so an
#   action's effect shows within fewer steps, and later ones add mostly noise. The agent lowers $\lambda$
#   where consecutive observations are less correlated.
# - **The step size decays** as $1/\sqrt{t}$, which needs no horizon, so a run can be extended.
# - **Exploration starts narrower**, with a standard deviation of 0.4 in place of 1 on these tasks.
#   The actor's hidden weights start smaller too, so its first policies are closer to linear.
# - **Observations are standardised**, and both guards of {ref}`continuous-guards` are on. A third keeps
#   standardisation from amplifying advantages that are only rounding error, and gives an uneventful
#   rollout less weight than those before it.
#
# We chose one configuration for all tasks, in pilot runs on the four tasks below and on CartPole. The runs
# below use other seeds, but they are no test of how it does on other tasks.

# %% tags=["show-input"]
names = ["default_spma", "default_mdpo", "tuned_ppo", "ingredients", "collapse", "long_run", "adam"]
studies = {name: StoredStudy.from_book(page.folder(), name, results) for name in names}
steps = studies["default_spma"].spec.steps
# We read only the start of these three.
for name, length in {
    "baselines": steps,
    "paper": steps,
    "ablation": studies["collapse"].spec.steps,
}.items():
    studies[name] = StoredStudy.from_book(page.folder(), name, results, steps=length)
if run_mujoco:
    for stored in studies.values():
        stored.train_missing_runs()
final = {name: stored.load_complete_runs() for name, stored in studies.items()}


# %%
page.table(
    tabulate_budgets(studies.values()),
    "stronger-budget",
    caption="""This chapter's studies, in `book/studies`. The runs and the CPU hours include
    tuning. Of the last three, it reads only the start.""",
)
page.text(format_pending_note(studies.values()))

# %% [markdown]
# ## Against PPO and TRPO
#
# Every agent takes $10^6$ steps on version 5 of the four tasks. Returns are those of the training
# episodes, as in {doc}`continuous_control`. The rivals are tuned to different degrees:
#
# - **PPO** and **TRPO** have the defaults of Stable-Baselines3 {cite:p}`raffin2021stable` and
#   sb3-contrib, to which we add normalisation of observations and rewards.
# - **PPO, tuned** starts from the settings of Tianshou's MuJoCo benchmark {cite:p}`weng2022tianshou`,
#   except that it does not recompute advantages between epochs. For each task we then choose GAE's
#   $\lambda$ and the first standard deviation from four combinations, by the area of two half-length runs.
# - **MDPO** has our solver, and the settings that we chose for SPMA.

# %% tags=["show-input"]
rival_names = ["default_spma", "default_mdpo", "tuned_ppo", "baselines"]
runs = pd.concat([final[name] for name in rival_names], ignore_index=True)
scores = statistics.scores(runs)
# Tianshou's published PPO: version 3, 10 seeds, the best point of the first million steps.
published = pd.Series(
    {"Hopper-v5": 2609, "Walker2d-v5": 3589, "HalfCheetah-v5": 5784, "Ant-v5": 3258}
)
relative = scores.pivot_table("final", "label", "env", sort=False) / published
relative = relative[published.index].dropna()

# %%
if len(runs):
    smoothed = statistics.smooth_returns(runs, window=5)
    page.figure(
        figures.learning_curves(smoothed, seeds=False),
        "stronger-steps",
        caption="Means over seeds, smoothed over 5 points, with 95% intervals.",
        alt="For each task, the return of each agent against steps.",
    )
    page.figure(
        figures.learning_curves(smoothed, x="cpu_seconds", seeds=False),
        "stronger-time",
        caption="""The same runs against their CPU time, on one core. Take the times as rough. Untuned PPO and TRPO
        used a NumPy actor and Gymnasium's `env.step`, which is faster than their libraries' collector and
        slower than the others' compiled loop, and the machines' speed varied up to twofold.
        {doc}`manual/speed` compares rates within one run.""",
        alt="For each task, the return of each agent against CPU seconds.",
    )
    page.table(
        report.pivot_final_returns(runs),
        "stronger-returns",
        caption="The final return, over the last tenth of the steps, with 95% intervals.",
    )

# %% [markdown]
# Rivals that we run ourselves may be weaker than they could be, so we also divide by Tianshou's
# published returns for PPO. The comparison is rough. Theirs are from version 3 of the tasks, from test
# episodes, and from the best point of the curve, where ours are from its end.

# %%
if len(relative):
    table = relative.assign(**{"Geometric mean": gmean(relative.clip(lower=0), axis=1)})
    for label, ratio in table["Geometric mean"].items():
        page.record(
            f"relative_{label.replace('-', '_')}", ratio, description=plots.get_label(label)
        )
    page.table(
        table.map("{:.2f}".format).rename(index=plots.get_label).rename_axis("Agent"),
        "stronger-published",
        caption=f"""Mean final returns over those of Tianshou's PPO, which are
        {page.join_words([f"{value:,}" for value in published])}.""",
    )

# %% [markdown]
# ### The solver or the mirror map?
#
# To leading order in $\eta$, MDPO's surrogate is {eq}`stronger-quadratic` too, except that it has no floor. If the mirror map explains the
# agent's returns, MDPO with the same solver should fall behind.

# %% tags=["show-input"]
mdpo_leads = statistics.compare_scores(scores, "spma", "mdpo", "final")

# %%
if len(mdpo_leads):
    page.table(
        report.format_leads(mdpo_leads).to_frame("SPMA's lead over MDPO"),
        "stronger-mdpo",
        caption="The difference in final return, as a percentage of MDPO's, with Welch's 95% interval.",
    )
    ahead = page.join_words(list(mdpo_leads.index[mdpo_leads.low > 0]) or ["no task"])
    behind = page.join_words(list(mdpo_leads.index[mdpo_leads.high < 0]) or ["no task"])
    page.text(f"SPMA is clearly ahead of MDPO on {ahead}, and clearly behind it on {behind}.")

# %% [markdown]
# ### Each ingredient
#
# We remove one change at a time, on two tasks, and tune nothing again. Without K-FAC the agent takes the
# paper's five gradient steps, fits the standard deviations together with the means, fits the critic to all of its
# replay in each step, and starts from Stable-Baselines3's weights. The constant $\eta$ is near the mean of the decaying one.

# %% tags=["show-input"]
variants = final["ingredients"]
controls = final["default_spma"][final["default_spma"].env.isin(variants.env)]
variant_scores = statistics.scores(pd.concat([controls, variants]))
effects = {}
for label in variants.label.unique():
    effects[label] = statistics.compare_scores(variant_scores, label, "spma", "final")

# %%
if len(controls):
    table = pd.DataFrame({label: report.format_leads(leads) for label, leads in effects.items()})
    page.table(
        table.T.rename_axis("Variant"),
        "stronger-ingredients",
        caption="The change of the final return from the default agent's, with Welch's 95% interval.",
    )

# %% [markdown]
# ### Does it keep what it has learnt?
#
# A better solver is also better at exploiting a flaw in the surrogate. We look for early failures in many
# short runs on Hopper, where the unguarded agent of {ref}`continuous-guards` collapsed. The limit on KL passes
# that chapter's test by construction. So here a run *collapses* if it fails, or ends below a quarter of its own
# best return or of the upper quartile of the final ones. The unguarded runs show that this test can fail.


# %% tags=["show-input"]
def detect_collapses(runs):
    """Return the scores of each seed of one configuration, and whether it collapsed."""
    table = statistics.scores(runs).set_index("seed")
    best_returns = statistics.smooth_returns(runs, window=3).groupby("seed").episode_return.max()
    threshold = best_returns.clip(lower=table.final.quantile(0.75)) / 4
    return table.assign(collapsed=table.failed | (table.final < threshold))


short_runs = {"Default": final["collapse"]}
short_runs["Unguarded"] = final["ablation"].query("label == 'normalised'")
outcomes = {name: detect_collapses(runs) for name, runs in short_runs.items() if len(runs)}

# %%
rows = []
for name, table in outcomes.items():
    collapse_count = int(table.collapsed.sum())
    page.record(f"collapses_{name.lower()}", collapse_count, description="Short runs on Hopper")
    rows.append((name, len(table), collapse_count, table.final.min(), table.final.median()))
if rows:
    page.table(
        pd.DataFrame(rows, columns=["Agent", "Runs", "Collapsed", "Lowest return", "Median"]),
        "stronger-collapses",
        caption=f"""Final returns after {page.number(studies["collapse"].spec.steps)} steps of Hopper. The
        unguarded agent is the authors' with normalised observations, on version 4.""",
    )

# %% [markdown]
# One run on Walker2d, ten times as long as the others, looks for a late decline.

# %%
if len(long_run := final["long_run"]):
    page.figure(
        figures.learning_curves(long_run),
        "stronger-long",
        caption="One seed of the default agent.",
        alt="The return of one long run against steps.",
    )
    early = statistics.scores(long_run[long_run.step <= steps]).final.item()
    late = statistics.scores(long_run).final.item()
    peak = statistics.smooth_returns(long_run, window=19).episode_return.max()
    ending = "when it fails" if long_run.failed.any() else "at its end"
    page.record("long_run_ratio", late / early, description="Final return, late over early")
    page.text(f"""Its final return is {early:,.0f} after {page.number(steps)} steps, and {late:,.0f}
    {ending}. Smoothed over 19 points, its best is {peak:,.0f}.""")

# %%
video_directory = studies["default_spma"].output_directory.with_name("videos")
video_paths = {task: video_directory / f"{task}.mp4" for task in published.index}
if stored_videos := {task: path for task, path in video_paths.items() if path.exists()}:
    page.videos(
        stored_videos,
        caption="The default agent after a million steps: the first seed, whatever its rank.",
        alt="A simulated robot, moved by a trained SPMA policy.",
    )

# %% [markdown]
# (stronger-adam)=
# ## The line search against Adam
#
# Appendix E gives two reasons for full-batch Armijo steps. They need no learning rate, and they do better
# than Stable-Baselines3's defaults, which are Adam {cite:p}`kingma2014adam` on minibatches. We test the
# second with the authors' agent, on version 4. Both arms take five epochs on the same surrogate. The line
# search's runs are the first $10^6$ steps of {doc}`continuous_control`'s, so its $\eta$ was tuned more
# thoroughly: five values on three seeds, against Adam's four on one. Adam's grid reaches
# lower, since its many steps solve the surrogate further. The rule is that of
# {numref}`continuous-rules` for *outperforms*, on all four tasks, and was fixed before the runs.

# %% tags=["show-input"]
both_solvers = pd.concat([final["paper"].query("method == 'spma'"), final["adam"]])
armijo_leads = statistics.compare_scores(statistics.scores(both_solvers), "spma", "SPMA with Adam")
if len(armijo_leads) < len(studies["adam"].spec.env):
    verdict = "not run yet"
elif (armijo_leads.high < 0).any():
    verdict = "contradicted"
else:
    verdict = "reproduced" if (armijo_leads.low > 0).all() else "not reproduced"

# %%
evidence = "The final runs are not stored yet."
if verdict != "not run yet":
    page.figure(
        figures.learning_curves(statistics.smooth_returns(both_solvers, window=5), seeds=False),
        "stronger-solvers",
        caption="The authors' SPMA, and the same with Adam, smoothed over 5 points, with 95% intervals.",
        alt="For each task, the return against steps with the line search and with Adam.",
    )
    parts = [f"{text} on {task}" for task, text in report.format_leads(armijo_leads).items()]
    evidence = f"The line search's lead in area is {page.join_words(parts)}."
    page.table(
        report.format_summary(both_solvers),
        "stronger-solver-scores",
        caption="Means with 95% intervals.",
    )
page.claim(
    "stronger-armijo",
    "Full-batch Armijo steps give better results than Stable-Baselines3's default optimiser.",
    where="Appendix E",
    verdict=verdict,
    evidence=evidence,
)

# %% [markdown]
# ## What to take away
#
# - A few gradient steps move a network along its stiffest directions, and leave the rest of the mirror
#   step undone.
# - K-FAC flattens the curvature, for two small matrix inverses in each layer. It then fits more of the
#   noise too, so only whole runs can say whether it helps.
# - For a small $\eta$, SPMA and MDPO ask for nearly the same step. To credit a mirror map with an agent's
#   returns, hold the solver, the critic and the step sizes equal.
#
# ## Exercises
#
# :::{exercise}
# :label: stronger-one-state
#
# A Gaussian policy has one state, a fixed standard deviation $\sigma$, and its mean $\mu$ as its only
# weight. Show that the maximiser of {eq}`stronger-quadratic` moves $\mu$ by
# $\eta \, \mathbb{E}_t[A \, (a - \mu)]$. If the advantages are standardised, how far can that be?
# :::
#
# :::{solution} stronger-one-state
# :class: dropdown
#
# The score is $(a - \mu) / \sigma^2$, so $F = 1 / \sigma^2$ and $\eta F^{-1} G = \eta \, \mathbb{E}_t[A \, (a - \mu)]$.
# By the Cauchy-Schwarz inequality that is at most $\eta \sigma$. As exploration narrows, the steps
# shrink with it.
# :::
#
# :::{exercise}
# :label: stronger-noise
#
# Suppose that the advantages are pure noise of variance one, independent of each other and of the samples,
# and that a solver maximises {eq}`stronger-quadratic` exactly within $k$ directions. With $n$ samples, what
# KL divergence do you expect of the update?
# :::
#
# :::{solution} stronger-noise
# :class: dropdown
#
# Within those directions, $G = \frac1n \sum_i A_i g_i$ has mean zero and covariance $F / n$. The divergence
# $\delta^\top F \delta / 2 = \eta^2 G^\top F^{-1} G / 2$ then has the mean $\eta^2 k / (2n)$. A solver that
# reaches more directions needs a smaller $\eta$ or more samples, to keep the same level of noise.
# :::
#
# :::{exercise}
# :label: stronger-other-task
#
# How much of a fit carries over to other rollouts depends on the task. We chose Hopper after trying
# `HalfCheetah-v5`, where we could not tell the two solvers apart. On either, does a larger `rollout_count`
# or a later `warmup_steps` separate them?
# :::
#
# :::{exercise}
# :label: stronger-damping
#
# Call `compute_spectra` with a hundred times more damping, and a hundred times less. Which of the two
# resembles the plain gradient, and why does the other not give a flat spectrum?
# :::
