# Arguments: a CSV file with y and fold, a family, then the pairs' columns. Fold -1 is the test set.
# Prints bam's seconds for five folds and a final fit, then its predictions for the test rows.
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1], stringsAsFactors = TRUE)
pairs <- matrix(make.names(arguments[-(1:2)]), nrow = 2)

basis <- function(name) if (is.factor(rows[[name]])) "re" else "cr"
size <- function(name, most) max(3, min(most, length(unique(rows[[name]])) - 1))
curve <- function(name) sprintf("s(%s, bs = '%s', k = %d)", name, basis(name), size(name, 20))
surface <- function(pair) sprintf(
  "ti(%s, %s, bs = c('%s', '%s'), k = c(%d, %d))",
  pair[1], pair[2], basis(pair[1]), basis(pair[2]), size(pair[1], 7), size(pair[2], 7)
)
terms <- c(sapply(setdiff(names(rows), c("y", "fold")), curve), apply(pairs, 2, surface))

held_out <- function(fold) {
  train <- rows[!rows$fold %in% c(-1, fold), ]
  model <- bam(reformulate(terms, "y"), arguments[2], train, discrete = TRUE)
  as.vector(predict(model, rows[rows$fold == fold, ], type = "response"))
}
seconds <- system.time(
  found <- parallel::mclapply(-1:4, held_out, mc.cores = parallel::detectCores())
)[["elapsed"]]
cat(format(c(seconds, found[[1]]), digits = 15), "\n")
