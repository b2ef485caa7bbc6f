"""Find mislabelled rows: more weight on them would raise the loss on trusted data."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxlogreg as jlr

# Simulated, with 20 of the 500 training labels flipped.
rng = np.random.default_rng(0)
X = rng.normal(size=(1500, 4))
y = X @ [4.0, -4.0, 3.0, 2.0] + rng.logistic(size=1500) > 0
flipped = rng.choice(500, 20, replace=False)
y[flipped] = ~y[flipped]


def trusted_loss(weights):
    solution = jlr.solve(X[:500], y[:500], alpha=1.0, weights=weights)
    return jlr.cost(solution.theta, X[500:], y[500:])


harm = jax.grad(trusted_loss)(jnp.ones(500))
suspects = jnp.argsort(-harm)[:20]
print(f"{np.isin(suspects, flipped).sum()} of the 20 most harmful rows were flipped")
