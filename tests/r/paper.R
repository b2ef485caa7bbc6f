# Writes paper.json: R's answers for designs, contrasts, effects and type II tests. Run it from this folder.
suppressMessages({library(sandwich); library(survey); library(marginaleffects); library(splines); library(jsonlite)})
tight <- list(epsilon = 1e-14, maxit = 100)
errors <- function(v) unname(sqrt(diag(v)))
# glm reports the weights of its last step but one, so it is restarted from its own answer.
exact <- function(formula, data, link = "logit") {
  start <- coef(glm(formula, binomial(link), data, control = tight))
  do.call(glm, list(formula, binomial(link), data, start = start, control = tight))
}
out <- list()

data(PetersenCL)
m <- exact(I(y > 0) ~ x, PetersenCL)
two_way <- function(type) errors(vcovCL(m, PetersenCL[c("firm", "year")], type = type))
out$two_way <- list(HC0 = two_way("HC0"), HC1 = two_way("HC1"))

# Children were drawn within each arm and seen several times. The weights are made up.
trial <- transform(MASS::bacteria, w = 1 + week / 7)
svy <- function(ids, data) {
  design <- svydesign(ids, strata = ~trt, weights = ~w, nest = TRUE, data = data)
  m <- svyglm(y ~ ap + week, design, family = quasibinomial, control = tight)
  errors(vcov(m))
}
gap <- within(trial, y[ID == "X01"] <- NA)
out$survey <- list(clusters = svy(~ID, trial), rows = svy(~1, trial), gap = svy(~ID, gap))

b <- MASS::birthwt
b$race <- factor(b$race, labels = c("white", "black", "other"))
crossed <- exact(low ~ smoke * race + age + lwt, b)
curved <- exact(low ~ ns(age, df = 3) + smoke, b)
contrast <- function(m, rows) {
  change <- drop(c(1, -1) %*% model.matrix(delete.response(terms(m)), rows, xlev = m$xlevels))
  c(change %*% coef(m), sqrt(change %*% vcov(m) %*% change))
}
out$contrast <- list(
  smoke = contrast(crossed, data.frame(smoke = 1:0, race = "black", age = 0, lwt = 0)),
  age = contrast(curved, data.frame(age = c(30, 20), smoke = 0)))

effect <- function(m, ...) {
  found <- avg_comparisons(m, ..., numderiv = "richardson")
  list(estimate = I(found$estimate), low = I(found$conf.low), high = I(found$conf.high))
}
ratio <- function(m, ...) effect(m, ..., comparison = "lnratioavg", transform = exp)
data(wine, package = "ordinal")
ordered <- MASS::polr(rating ~ temp + contact, wine, Hess = TRUE, control = list(reltol = 1e-14))
out$effects <- list(
  ratio = ratio(crossed, variables = "smoke"),
  odds_ratio = effect(crossed, variables = "smoke", comparison = "lnoravg", transform = exp),
  by = effect(crossed, variables = "smoke", by = "race"),
  at = effect(crossed, variables = "smoke", newdata = transform(b, age = 30, lwt = 100)),
  step = effect(crossed, variables = list(age = 10)),
  pair = ratio(curved, variables = list(age = c(20, 30))),
  crossed_step = effect(exact(low ~ smoke * age, b), variables = list(age = 2)),
  probit = ratio(exact(low ~ smoke + age, b, "probit"), variables = "age"),
  ordinal = ratio(ordered, variables = "temp"))

anova <- function(...) {
  found <- car::Anova(crossed, type = 2, ...)
  list(statistic = found[[grep("^(LR )?Chisq", names(found))]], df = found$Df)
}
out$anova <- list(lr = anova(), wald = anova(test.statistic = "Wald", vcov. = vcovHC(crossed, "HC3")))
write_json(out, "paper.json", digits = NA, auto_unbox = TRUE)
