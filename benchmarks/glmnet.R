# Prints cv.glmnet's best time in seconds, then its mean loss at each lambda.
suppressMessages({ library(glmnet); library(doParallel) })
arguments <- commandArgs(trailingOnly = TRUE)
doubles <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- doubles("y")
sparse <- as.logical(arguments[4])
x <- if (sparse) {
  starts <- doubles("starts")
  shape <- c(length(y), length(starts) - 1)
  sparseMatrix(i = doubles("rows"), p = starts, x = doubles("x"), dims = shape)
} else {
  matrix(doubles("x"), nrow = length(y))
}
family <- if (arguments[2] == "gamma") Gamma(link = "log") else arguments[2]
folds <- doubles("folds")
lambdas <- doubles("lambdas")
registerDoParallel(cores = detectCores())
invisible(cv.glmnet(matrix(rnorm(200), 100), rnorm(100)))  # loads what the first call would

# The covariance updates suit long tables and the naive ones wide tables.
updates <- if (ncol(x) < nrow(x)) "covariance" else "naive"
best <- Inf
for (parallel in c(TRUE, FALSE)) {
  spent <- 0
  for (run in 1:7) {
    seconds <- system.time(fit <- cv.glmnet(
      x, y, family = family, alpha = as.numeric(arguments[3]), lambda = lambdas,
      foldid = folds, parallel = parallel, type.gaussian = updates, standardize = !sparse
    ))[["elapsed"]]
    best <- min(best, seconds)
    spent <- spent + seconds
    if (spent > 4) break
  }
  if (best > 1) break  # One core can only win where starting the others is what takes the time.
}
cat(format(c(best, fit$cvm), digits = 15), "\n")
