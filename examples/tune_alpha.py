"""Tune alpha by gradient descent on a validation loss, differentiating through the fit."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxlogreg as jlr

# Simulated: 40 features, and so few training rows that the penalty matters.
rng = np.random.default_rng(0)
X = rng.normal(size=(2150, 40))
y = X @ rng.normal(0, 0.3, 40) + rng.logistic(size=2150) > 0
training, validation = (X[:150], y[:150]), (X[150:], y[150:])


def validation_loss(log_alpha):
    solution = jlr.solve(*training, alpha=jnp.exp(log_alpha))
    return jlr.cost(solution.theta, *validation)


optimiser = optax.adam(0.2)


@jax.jit
def step(log_alpha, state):
    loss, slope = jax.value_and_grad(validation_loss)(log_alpha)
    update, state = optimiser.update(slope, state)
    return log_alpha + update, state, loss


log_alpha = jnp.log(jnp.float32(0.1))
state, losses = optimiser.init(log_alpha), []
for _ in range(120):
    log_alpha, state, loss = step(log_alpha, state)
    losses.append(float(loss))

alpha = float(jnp.exp(log_alpha))
print(f"alpha 0.1 -> {alpha:.3g}, validation loss {losses[0]:.3f} -> {losses[-1]:.3f}")
