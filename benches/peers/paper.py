"""The paper's model in NumPyro, with Plimsoll's priors. It also diagnoses Plimsoll's draws, so that one estimator of
the effective sample size judges both."""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import logsumexp
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_value

WARM_UP, DRAWS = 500, 1000


def model(y: jax.Array) -> None:
    """`y` is ln(cores + 0.01), by step of the day and by day. The states are summed out by the forward algorithm."""
    with numpyro.plate("state", 2):
        m = numpyro.sample("m", dist.Normal(-1, 3))
        a = jnp.tanh(numpyro.sample("atanh_a", dist.Normal(0.5, 1)))
        stay = 0.01 + jnp.exp(numpyro.sample("log_stay", dist.Normal(-1, 1.5)))
        enter = 0.01 + jnp.exp(numpyro.sample("log_enter", dist.Normal(-1, 1.5)))
        gamma = numpyro.sample("gamma", dist.Normal(jnp.array([2.0, 0, 0]), 5).to_event(1))
    numpyro.deterministic("parameters", jnp.column_stack([m, a, stay, enter, gamma]).ravel())

    t = jnp.arange(1, len(y)) * 2 / len(y) - 1
    logit = (jnp.stack([jnp.ones_like(t), t, t * t], axis=1) @ gamma.T)[:, None, :]
    now, last = y[1:, :, None], y[:-1, :, None]
    # By step, day and the state that is reached.
    stays = jax.nn.log_sigmoid(logit) + dist.Normal(m + a * (last - m), stay).log_prob(now)
    enters = jax.nn.log_sigmoid(-logit)[..., ::-1] + dist.Normal(m, enter).log_prob(now)

    def forward(alpha: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        return jnp.logaddexp(alpha + step[0], alpha[:, ::-1] + step[1]), None

    alpha, _ = jax.lax.scan(forward, jnp.full((y.shape[1], 2), jnp.log(0.5)), (stays, enters))
    numpyro.factor("likelihood", logsumexp(alpha, axis=1).sum())


def summary(draws: np.ndarray) -> dict[str, list[float]]:
    """`draws` is by chain, draw and parameter."""
    size = effective_sample_size(draws)
    return {
        "means": draws.mean(axis=(0, 1)).tolist(),
        "errors": (draws.std(axis=(0, 1)) / np.sqrt(size)).tolist(),
        "sizes": size.tolist(),
    }


def main() -> None:
    job = json.load(sys.stdin)
    y = jnp.log(jnp.array(job["days"]).T + 0.01)
    # Starting with the states in order keeps the chain in the mode that Plimsoll reports.
    middle = (y.min() + y.max()) / 2
    start = {
        "m": jnp.array([y[y < middle].mean(), y[y >= middle].mean()]),
        "atanh_a": jnp.full(2, 0.5),
        "log_stay": jnp.full(2, -1.0),
        "log_enter": jnp.full(2, -1.0),
        "gamma": jnp.array([[2.0, 0, 0], [2.0, 0, 0]]),
    }

    def sample(key: jax.Array) -> jax.Array:
        kernel = NUTS(model, dense_mass=True, init_strategy=init_to_value(values=start))
        mcmc = MCMC(kernel, num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, y)
        return mcmc.get_samples(group_by_chain=True)["parameters"]

    key = jax.random.key(1)
    compiled = jax.jit(sample).lower(key).compile()
    began = time.process_time()
    draws = np.asarray(compiled(key), dtype=float)
    seconds = time.process_time() - began
    ours = [summary(np.array(fit).transpose(1, 2, 0)) for fit in job["fits"]]
    json.dump(
        {"name": f"NumPyro {numpyro.__version__}", "seconds": seconds, "peer": summary(draws), "ours": ours}, sys.stdout
    )


if __name__ == "__main__":
    main()
