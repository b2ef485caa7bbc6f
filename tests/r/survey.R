# Writes survey.json: svyglm's tables and tests on real surveys. Run it from this folder.
# It also stores a few columns of the survey package's two samples of California's schools, whose
# figures are those of the California Department of Education.
suppressMessages({library(survey); library(jsonlite)})
data(api)
answers <- function(formula, design, term) {
  fit <- function(...) svyglm(formula, design, family = quasibinomial, ..., control = list(epsilon = 1e-14, maxit = 100))
  # glm reports the weights of its last step but one, so it is restarted from its own answer.
  m <- do.call(fit, list(start = coef(fit())))
  list(df = m$df.residual, table = unname(cbind(summary(m)$coefficients, confint(m))),
       wald_p = c(regTermTest(m, term)$p))
}
schools <- svydesign(~1, strata = ~stype, weights = ~pw, data = apistrat)
districts <- svydesign(~dnum, weights = ~pw, data = apiclus1)
both <- svydesign(~dnum, strata = ~stype, weights = ~pw, nest = TRUE, data = apistrat)
columns <- function(data) as.list(data[c("sch.wide", "ell", "meals", "stype", "dnum", "pw", "acs.46")])
write_json(list(
  apistrat = columns(apistrat),
  apiclus1 = columns(apiclus1),
  schools = answers(sch.wide ~ ell + meals, schools, ~ell + meals),
  districts = answers(sch.wide ~ ell + meals + stype, districts, ~stype),
  gaps = answers(sch.wide ~ acs.46, both, ~acs.46),
  poor = answers(sch.wide ~ ell, subset(both, meals > 60), ~ell)
), "survey.json", digits = NA, auto_unbox = TRUE, na = "null")
