# Writes model_matrices.json: Rscript model_matrices.R, from this folder.
library(splines)
set.seed(1)
n <- 20
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 1, 9), 1), k = sample(c(2, 5, 10), n, TRUE),
  a = sample(c("p", "q", "r"), n, TRUE), b = sample(c("u", "v"), n, TRUE), y = rbinom(n, 1, 0.5),
  flag = runif(n) < 0.5, t = sample(c(rep(0, 9), 1, 1, 2, 2, 3, 4, 4, 6, 7, 9, 15))
)
new <- transform(d[1:3, ], x = c(-4, 0.1, 5), z = c(0.5, 4, 12), a = c("r", "q", "p"), t = c(0, 1, 30))
formulas <- c(
  "y ~ a * b * x", "y ~ x:a + b + a", "y ~ a:b", "y ~ a / x", "y ~ x + a + b - 1", "y ~ 0 + x:a + b",
  "y ~ a:b + x:b - 1", "y ~ (x + z + b)^2 - x:z", "y ~ .", "y ~ . - a", "y ~ a + b %in% a",
  "y ~ I(x^2) + I((x + z)^2 / 2) + I(-x^2) + log(z, 2)", "y ~ factor(k) + relevel(factor(a), ref = 'q')",
  "y ~ poly(x, 3) * b", "y ~ poly(z, 2, raw = TRUE):poly(x, 2)", "y ~ bs(x, df = 5)",
  "y ~ bs(z, knots = c(3, 6), degree = 2)", "y ~ ns(x, 4)", "y ~ ns(z, 1)",
  "y ~ ns(z, knots = 5, Boundary.knots = c(2, 8))", "y ~ scale(z) + pmax(x, 0) + I(k %% 3)",
  "y ~ I(x > 0 & z < 5 | !(a %in% c('p', 'q'))) + ifelse(b == 'u', x, 1)", "y ~ cut(z, c(0, 4, Inf))",
  "y ~ x %in% a", "y ~ (x + z) %in% (a + b)", "y ~ I(x * k %/% 2)", "y ~ I(x * k %% 3 + z / 2^2 %% 3)",
  "y ~ I(x * k %in% c(2, 5) + 1)", "y ~ I(z - -k %/% 3 * x)", "y ~ x * (z - 1)", "y ~ (x + 0)", "y ~ a * (z - 1)",
  "y ~ 0 + a - (x - 1)", "y ~ x:I(z > 5)", "y ~ flag - 1", "y ~ flag + a - 1", "y ~ flag + x:flag", "y ~ flag * x",
  "y ~ relevel(factor(a), ref = 2)", "y ~ C(factor(a), contr.treatment(3, base = 3))",
  "y ~ C(factor(a), contr.treatment(3))", "y ~ ns(t, df = 3)", "y ~ ns(-t, df = 3)", "y ~ bs(t, df = 6)"
)
array <- function(v) paste0("[", paste(v, collapse = ","), "]")
values <- function(v) array(if (is.character(v)) dQuote(v, FALSE) else if (is.logical(v)) tolower(v) else signif(v, 12))
frame <- function(f) paste0("{", paste0('"', names(f), '":', sapply(f, values), collapse = ","), "}")
rows <- function(m) array(apply(m[, colnames(m) != "(Intercept)", drop = FALSE], 1, values))
cases <- sapply(formulas, function(f) {
  fit <- suppressWarnings(lm(as.formula(f), d))
  later <- suppressWarnings(model.matrix(delete.response(terms(fit)), new, fit$contrasts, fit$xlevels))
  paste0('"', f, '":', array(c(rows(model.matrix(fit)), rows(later), attr(terms(fit), "intercept"))))
})
cat('{"data":', frame(d), ',\n"new":', frame(new), ',\n"cases":{\n', paste(cases, collapse = ",\n"),
    "}}\n", sep = "", file = "model_matrices.json")
