# Makes separation.json: Rscript tests/r/separation.R "$JAXLOGREG_DATA" > tests/r/separation.json
library(jsonlite)
library(brglm2)
folder <- commandArgs(TRUE)[1]
tight <- glm.control(epsilon = 1e-13, maxit = 100)

i <- 1:60
made <- data.frame(a = round(sin(i), 3), b = round(cos(i * i), 3), flag = as.numeric(i <= 4))
made$y <- as.numeric(made$a - made$b / 2 + 1.5 * sin(7 * i + 1) > 0.2)
made$events <- pmax(made$y, made$flag)
made$trials <- 1 + i %% 3
made$successes <- pmin(made$trials, made$events * (1 + i %% 2) + 2 * made$flag)
made$shift <- round(cos(i) / 2, 3)

plain <- glm(y ~ a + b + flag, binomial, made, control = tight)
overlap <- glm(events ~ a + b, binomial, made[made$flag == 0, ], control = tight)
firth <- glm(cbind(successes, trials - successes) ~ a + b + flag + offset(shift), binomial, made,
             method = "brglmFit", type = "AS_mean", epsilon = 1e-12, maxit = 500)
ends <- function(model) unname(t(confint(profile(model, del = 0.1, maxsteps = 60))))

adult <- read.csv(file.path(folder, "bench", "adult-train.csv.gz"), header = FALSE, strip.white = TRUE)
adult$V15 <- adult$V15 == ">50K"
for (name in names(Filter(is.character, adult))) {
  adult[[name]] <- factor(adult[[name]], sort(unique(adult[[name]]), method = "radix"))
}
# R's test for dependent columns tightens with epsilon, so this one stays moderate.
census <- suppressWarnings(glm(V15 ~ ., binomial, adult, epsilon = 1e-10, maxit = 100))

cat(toJSON(digits = NA, na = "null", list(
  made = as.list(made),
  intervals = ends(plain),
  drop1 = drop1(plain, test = "LRT")$LRT[-1],
  overlap_intervals = ends(overlap),
  firth = unname(coef(firth)),
  adult = list(estimate = unname(coef(census)), std_error = unname(sqrt(diag(vcov(census)))),
               deviance = deviance(census))
)), "\n")
