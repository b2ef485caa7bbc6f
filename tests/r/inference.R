# Writes inference.json: simulated data, and R's answers on it. Run it from this folder.
# It also needs the package car.
suppressMessages({library(MASS); library(sandwich); library(nnet); library(numDeriv); library(jsonlite)})
set.seed(7)
n <- 120
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n, 1, 5), 2),
                g = sample(c("a", "b", "c"), n, TRUE), school = sample(15, n, TRUE),
                o = round(rnorm(n, 0.5, 0.7), 2), w = round(runif(n, 0.2, 3), 2),
                copies = sample(0:4, n, TRUE), trials = sample(12, n, TRUE))
eta <- with(d, -1 + 0.8 * x + 0.3 * z + 0.6 * (g == "b") - 0.5 * (g == "c"))
d$y <- rbinom(n, 1, plogis(eta))
d$wins <- rbinom(n, d$trials, plogis(eta + d$o))
d$k <- c("p", "q", "r")[max.col(cbind(0, eta, -eta) - log(-log(matrix(runif(3 * n), n))))]

# glm reports the weights of its last step but one, so it is restarted from its own answer.
exact <- function(formula, data = d, ...) {
  call <- substitute(glm(formula, binomial, data, control = list(epsilon = 1e-14), ...))
  call$start <- coef(suppressWarnings(eval(call, globalenv())))
  suppressWarnings(eval(call, globalenv()))
}
errors <- function(covariance) sqrt(diag(covariance))
describe <- function(fit) list(
  table = unname(coef(summary(fit))), wald90 = unname(confint.default(fit, level = 0.9)),
  covariance = unname(vcov(fit)),
  log_likelihood = c(logLik(fit)), deviance = deviance(fit), null_deviance = fit$null.deviance,
  aic = AIC(fit), bic = BIC(fit), n_obs = nobs(fit),
  robust = sapply(paste0("HC", 0:3), function(type) errors(vcovHC(fit, type)), simplify = FALSE),
  cluster = sapply(c("HC0", "HC1"), function(type)
    errors(vcovCL(fit, fit$data$school, type = type)), simplify = FALSE),
  residuals = sapply(c("deviance", "pearson", "response"), function(type)
    residuals(fit, type), simplify = FALSE),
  leverage = hatvalues(fit), cooks_distance = cooks.distance(fit))

delta <- function(f, fit, beta = coef(fit)) {
  slopes <- jacobian(f, beta)
  list(estimate = f(beta), std_error = errors(slopes %*% vcov(fit) %*% t(slopes)))
}
# The mean of `chances(X, beta)`: its slopes in x and z, then its changes from g = "a".
effects <- function(fit, chances, beta = coef(fit)) {
  at <- function(...) model.matrix(delete.response(terms(fit)), transform(d, ...), xlev = fit$xlevels)
  pairs <- list(list(at(x = x + 1e-4), at(x = x - 1e-4), 2e-4), list(at(z = z + 1e-4), at(z = z - 1e-4), 2e-4),
                list(at(g = "b"), at(g = "a"), 1), list(at(g = "c"), at(g = "a"), 1))
  delta(function(b) c(t(sapply(pairs, function(p)
    colMeans(chances(p[[1]], b) - chances(p[[2]], b)) / p[[3]]))), fit, beta)
}
logistic <- function(X, b) plogis(X %*% b)
softmax <- function(X, b) prop.table(exp(cbind(0, X %*% matrix(b, ncol(X)))), 1)

plain <- exact(y ~ x + z + g)
curved <- exact(y ~ x * log(z) + g)
many <- multinom(k ~ x + z + g, d, reltol = 1e-16, maxit = 1000, trace = FALSE)
against_r <- update(many, relevel(factor(k), "r") ~ .)
beta <- c(t(coef(many)))
X <- model.matrix(plain)
scores <- jacobian(function(b) log(softmax(X, b)[cbind(1:n, factor(d$k))]), beta)
link <- predict(plain, d[1:5, ], se.fit = TRUE)
dropped <- function(fit) unname(as.matrix(drop1(fit, test = "LRT")[-1, c("LRT", "Df", "Pr(>Chi)")]))

write_json(list(
  data = as.list(d),
  plain = describe(plain),
  thirty = describe(exact(y ~ x + z + g, d[1:30, ])),
  counts = describe(exact(cbind(wins, trials - wins) ~ x + z + g + offset(o))),
  no_intercept = describe(exact(y ~ x + z + copies + trials - 1 + offset(o))),
  sampling = describe(exact(y ~ x + z + g, weights = w)),
  profile = unname(suppressMessages(confint(profile(plain, del = 0.05, maxsteps = 100)))),
  dropped = dropped(plain), dropped_curved = dropped(curved),
  anova = unlist(anova(exact(y ~ x + log(z)), curved, test = "LRT")[2, c(4, 3, 5)]),
  wald = lapply(list("gb = gc", c("gb = 0", "gc = 0"), c("x = 1", "2 * z + gb = 0.5")), function(h)
    unlist(car::linearHypothesis(plain, h)[2, c(3, 2, 4)])),
  interval = unname(plogis(link$fit + outer(link$se.fit, qnorm(c(0.5, 0.025, 0.975))))),
  effects = effects(plain, logistic), effects_curved = effects(curved, logistic),
  softmax = list(
    estimate = beta, std_error = errors(vcov(many)), deviance = deviance(many), aic = AIC(many),
    null_deviance = deviance(update(many, . ~ 1)),
    without_g = deviance(update(many, . ~ . - g)),
    against_r = list(estimate = c(t(coef(against_r))), std_error = errors(vcov(against_r))),
    HC0 = errors(vcov(many) %*% crossprod(scores) %*% vcov(many)),
    cluster = errors(vcov(many) %*% crossprod(rowsum(scores, d$school)) %*% vcov(many) * 15 / 14),
    logits = delta(function(b) qlogis(c(softmax(X[1, , drop = FALSE], b))), many, beta),
    effects = effects(many, softmax, beta))
), "inference.json", digits = I(10), auto_unbox = TRUE)
