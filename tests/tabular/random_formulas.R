# Writes random_formulas.json: Rscript random_formulas.R [count] [seed], from this folder.
# To stay small, it stores each matrix X as its width and u'Xv, which depends on every cell's place.
library(splines)
given <- as.integer(commandArgs(TRUE))
count <- if (length(given) > 0) given[1] else 400
set.seed(if (length(given) > 1) given[2] else 1)
n <- 40
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 1, 9), 1), k = sample(c(2, 5, 11), n, TRUE),
  t = sample(c(rep(0, 18), rpois(n - 18, 3) + 1)), a = sample(c("p", "q", "r"), n, TRUE),
  b = sample(c("u", "v"), n, TRUE), flag = runif(n) < 0.5, y = rbinom(n, 1, 0.5)
)
new <- transform(d[1:4, ], x = c(-4, 0.1, 5, 1), z = c(0.5, 4, 12, 6), t = c(0, 1, 30, -1))

pick <- function(...) { i <- sample(...length(), 1); ...elt(i) }
number <- function(depth) {
  if (depth == 0) return(pick("x", "z", "k", "t", "flag", "2", "3"))
  inner <- function() number(sample(depth, 1) - 1)
  pick(
    paste(inner(), pick("+", "-", "*"), inner()), paste(inner(), "*", inner()),
    paste(inner(), pick("%%", "%/%", "/"), pick("2", "4", "-2", "2^2", "(1 + 3)")),
    paste(inner(), pick("%%", "%/%"), "4", pick("*", "+", "-"), inner()),
    paste(inner(), pick("*", "+"), pick("k %in% c(2, 11)", "a %in% c('p', 'r')", "-t %in% -2")),
    paste0("-", inner()), paste0("(", inner(), ")", pick("", "^2")), paste0("(", test(depth - 1), ")"),
    paste0(pick("abs", "floor", "sign"), "(", inner(), ")"), paste0("pmax(", inner(), ", k * t %% 2)")
  )
}
test <- function(depth) pick(
  paste(number(depth), pick(">", "<="), "1.505"), "!flag", "b == 'u'", "!a %in% c('q')",
  paste(test(0), pick("&", "|"), test(0))
)
variable <- function() pick(
  "x", "z", "a", "b", "flag", "a", "b", "factor(k)",
  paste0("I(", pick("x", "z", "k"), pick(" + ", " * ", " - "), number(2), ")"),
  paste0("I(z + ", number(3), ")"), paste0("I(z > 5 ", pick("& ", "| "), test(1), ")"),
  pick("log(z)", "scale(x)", "scale(z, center = FALSE)", "poly(x, 2)", "poly(z, 2, raw = TRUE)",
       "cut(z, c(0, 4, Inf))", "ifelse(flag, x, 1)", "as.numeric(flag)", "factor(flag)"),
  pick("relevel(factor(a), ref = 2)", "relevel(factor(k), ref = 3)", "relevel(factor(k), '5')",
       "ns(t, df = 3)", "ns(t, 6)", "ns(-t, df = 4)", "bs(t, df = 6)", "bs(-t, 4, degree = 2)",
       "ns(x, 2)", "bs(z, df = 4, intercept = TRUE)")
)
side <- function(depth) {
  if (depth == 0) return(variable())
  inner <- function() side(sample(depth, 1) - 1)
  pick(
    paste(inner(), "+", inner()), paste(inner(), "+", inner()), paste0(inner(), ":", inner()),
    paste(inner(), pick("*", "*", "/", "%in%"), inner()),
    paste0("(", inner(), " + ", inner(), ")", pick(":", " * ", " / ", " %in% "), "(", inner(), ")"),
    paste0(variable(), pick(":", " * ", " / ", " %in% "), "(", inner(), " + ", inner(), ")"),
    paste0("(", inner(), " + ", inner(), " + ", variable(), ")^", pick(2, 2, 3, 5)),
    paste0("(", inner(), " * ", variable(), " + ", variable(), ")^", pick(2, 3, 4)),
    paste0("(", inner(), " + log1p(k) - ", pick("a", "x", "a:b", "(b - 1)", "(z + 1)", "0"), ")"),
    paste0("(", pick(paste(inner(), pick("- 1", "+ 0", "+ 1")), paste(pick("0 +", "-1 +"), inner())), ")")
  )
}

digest <- function(X) {
  X <- X[, colnames(X) != "(Intercept)", drop = FALSE]
  sprintf("%.12g", sin(seq_len(nrow(X))) %*% X %*% cos(seq_len(ncol(X))))
}
cases <- character()
while (length(cases) < count) {
  f <- paste0("y ~ ", side(sample(3, 1)), pick("", "", "", "", " - 1", " - 1", " + .", " + b:.", " + . - a"))
  frame <- suppressWarnings(model.frame(as.formula(f), d))
  model <- terms(frame)
  X <- model.matrix(model, frame)
  if (ncol(X) > 150 || !all(is.finite(X))) next
  # R's relevel() needs every level among the new rows.
  later <- suppressWarnings(model.matrix(model, rbind(new, d)))[seq_len(nrow(new)), , drop = FALSE]
  has_one <- attr(model, "intercept")
  cases[f] <- sprintf('"%s":[%d,%d,%s,%s]', f, has_one, ncol(X) - has_one, digest(X), digest(later))
}
values <- function(v) paste(if (is.character(v)) dQuote(v, FALSE) else tolower(v), collapse = ",")
json <- function(f) paste0("{", paste0('"', names(f), '":[', sapply(f, values), "]", collapse = ","), "}")
cat('{"data":', json(d), ',\n"new":', json(new), ',\n"cases":{\n', paste(cases, collapse = ",\n"),
    "}}\n", sep = "", file = "random_formulas.json")
