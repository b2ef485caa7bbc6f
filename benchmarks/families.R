# Arguments: FILE KIND FORMULA TOL COLUMN... FILE holds the columns as doubles. Prints the warm time,
# the log-likelihood, the estimates and their errors. R times itself to leave out its start-up.
arguments <- commandArgs(trailingOnly = TRUE)
kind <- arguments[2]
formula <- as.formula(arguments[3])
tol <- as.numeric(arguments[4])
columns <- arguments[-(1:4)]
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
d <- as.data.frame(matrix(values, ncol = length(columns), dimnames = list(NULL, columns)))
for (name in setdiff(columns, grep("^x", columns, value = TRUE))) d[[name]] <- as.integer(d[[name]])

if (kind == "ordinal") {
  d$y <- ordered(d$y)
  fit <- function(d) ordinal::clm(formula, data = d, control = list(
    gradTol = tol * nrow(d), relTol = tol, convergence = "silent"))
} else if (kind == "choice") {
  library(survival)
  # With one event in each stratum, Breslow's likelihood is the exact one, and either may be faster.
  fit <- function(d) clogit(formula, d, method = method, eps = tol, toler.chol = 1e-15)
} else {
  fit <- function(d) fixest::feglm(
    formula, d, binomial, vcov = "iid", ssc = fixest::ssc(K.adj = FALSE), fixef.rm = "perfect_fit",
    glm.tol = tol, glm.iter = 100, fixef.tol = min(1e-2, 100 * tol), nthreads = 2, notes = FALSE)
}
methods <- c("exact", if (kind == "choice" && max(rowsum(d$y, d$g)) == 1) "breslow")

best <- Inf
for (method in methods) {
  seconds <- c()
  # The first call loads the package. Next to a long call, that is lost in the noise.
  while (sum(seconds[-1]) < 0.5 && sum(seconds) < 10) {
    start <- Sys.time()
    model <- suppressWarnings(fit(d))
    errors <- sqrt(diag(vcov(model)))
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  best <- min(best, seconds)
}
cat(sprintf("%.17g", c(best, logLik(model), coef(model), errors)))
