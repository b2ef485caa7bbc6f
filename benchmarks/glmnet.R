# Arguments: FILE ROWS COLUMNS ALPHAS TOL. FILE holds X, y and the alphas as doubles, and is
# overwritten with the warm time and the coefficients. R times itself to leave out its start-up.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
d <- as.integer(arguments[3])
input <- file(arguments[1], "rb")
X <- matrix(readBin(input, "double", n * d), n)
y <- readBin(input, "double", n)
lambda <- readBin(input, "double", as.integer(arguments[4])) / n
close(input)

seconds <- numeric(4)
for (i in seq_along(seconds)) {
  start <- Sys.time()
  path <- glmnet(X, y, family = "binomial", lambda = lambda, standardize = FALSE,
                 thresh = as.numeric(arguments[5]))
  seconds[i] <- as.numeric(Sys.time() - start, units = "secs")
}
writeBin(c(min(seconds), as.matrix(coef(path))), arguments[1])
