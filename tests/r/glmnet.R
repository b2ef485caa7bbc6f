# Paths and cross-validation from glmnet, on simulated data.
# From the repository's root: Rscript tests/r/glmnet.R
suppressMessages(library(glmnet))
set.seed(1)
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-13, mxitnr = 500)

n <- 120
latent <- matrix(rnorm(n * 6), n) + 0.7 * rnorm(n)
X <- round(sweep(latent, 2, c(1, 3, 0.5, 1, 2, 1), "*") + rep(c(0, 5, 0, -2, 0, 0), each = n), 2)
y <- rbinom(n, 1, plogis(latent %*% c(1.2, -0.8, 0, 0.5, 0, -0.4) - 0.3))
eta <- latent %*% matrix(c(1, 0, -1, 0, 0, 0.5, -1, 1, 0, 0, 0.3, 0, 0, -0.7, 0.6, 0, 0, 0), 6)
y3 <- max.col(eta - log(-log(matrix(runif(n * 3), n)))) - 1
weights <- round(runif(n, 0.2, 3), 2)
offset <- round(rnorm(n, 0.3, 0.5), 2)
fold <- sample(rep(1:4, c(20, 30, 30, 40)))
factors <- c(0, 2, 0.5, 1, 3, 1)
lower <- c(-Inf, -0.1, 0, -1, -1, -0.2)
upper <- c(0.6, 1, 1, 0.2, Inf, 0)
lambda <- exp(seq(log(0.5), log(0.002), length.out = 6))

call <- function(f, extra, ...) {
  base <- list(x = X, y = y, family = "binomial", standardize = FALSE, thresh = 1e-20, maxit = 1e8)
  do.call(f, modifyList(base, c(extra, list(...))))
}
path <- function(...) {
  fit <- call(glmnet, list(...), lambda = lambda)
  theta <- coef(fit)
  theta <- if (is.list(theta)) simplify2array(lapply(unname(theta), as.matrix)) else as.matrix(theta)
  order <- if (length(dim(theta)) == 3) c(2, 3, 1) else c(2, 1)
  list(theta = aperm(theta, order), largest = call(glmnet, list(...), nlambda = 5)$lambda[1])
}
folds <- function(...) {
  fit <- call(cv.glmnet, list(...), lambda = lambda, foldid = fold)
  list(mean = fit$cvm, error = fit$cvsd, best = fit$lambda.min, cautious = fit$lambda.1se)
}

softmax <- function(f, ...) f(y = y3, family = "multinomial", ...)
jsonlite::write_json(
  list(
    version = as.character(packageVersion("glmnet")),
    X = X, y = y, y3 = y3, weights = weights, offset = offset, fold = fold - 1, lambda = lambda,
    paths = list(
      lasso = path(),
      elastic_net = path(alpha = 0.4),
      ridge = path(alpha = 0),
      weights = path(weights = weights),
      offset = path(offset = offset),
      factors = path(penalty.factor = factors, alpha = 0.7),
      bounds = path(lower.limits = lower, upper.limits = upper),
      standardize = path(standardize = TRUE, weights = weights, alpha = 0.7),
      no_intercept = path(intercept = FALSE),
      softmax = softmax(path),
      softmax_elastic_net = softmax(path, alpha = 0.5, standardize = TRUE)
    ),
    folds = list(
      lasso = folds(),
      ridge = folds(alpha = 0, standardize = TRUE, weights = weights),
      standardize = folds(standardize = TRUE, weights = weights),
      offset = folds(offset = offset),
      auc = folds(type.measure = "auc"),
      accuracy = folds(type.measure = "class"),
      softmax = softmax(folds)
    )
  ),
  "tests/r/glmnet.json", digits = 10, auto_unbox = TRUE
)
