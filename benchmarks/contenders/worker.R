# Time an R package once, at default tolerances: Rscript worker.R FOLDER CONTENDER THREADS
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
threads <- as.integer(arguments[3])
suppressMessages(library(arguments[2], character.only = TRUE))

read <- function(name) {
  path <- file.path(folder, paste0(name, ".bin"))
  readBin(path, "double", file.size(path) / 8)
}
megabytes <- function(field) {
  line <- grep(field, readLines("/proc/self/status"), value = TRUE)
  as.numeric(gsub("[^0-9]", "", line)) / 1024
}
words <- readLines(file.path(folder, "task.txt"))
task <- words[1]
y <- read("y")
alphas <- read("alphas")
l1_ratio <- read("l1_ratio")
if (file.exists(file.path(folder, "X.bin"))) {
  X <- read("X")
  dim(X) <- c(length(y), length(X) / length(y))
} else {
  X <- Matrix::sparseMatrix(i = read("indices"), p = read("indptr"), x = read("data"), index1 = FALSE,
                            dims = c(length(y), length(read("indptr")) - 1))
}

is_cox <- file.exists(file.path(folder, "time.bin"))
if (is_cox) y <- survival::Surv(read("time"), y)
family <- if (is_cox) "cox" else words[2]
path <- function(X, y, ...) glmnet(X, y, family, alpha = l1_ratio, lambda = alphas, ...)
refit <- function(seed) {
  set.seed(seed)
  rows <- sample.int(length(y), replace = TRUE)
  fit <- path(X[rows, ], y[rows])
  best <- which.min(deviance(fit) + log(length(y)) * fit$df)
  drop(X %*% fit$beta[, best]) + fit$a0[best]
}
call <- if (arguments[2] == "grpreg") {
  function() grpreg(X, y, read("groups") + 1, family = "binomial", lambda = alphas)
} else switch(task,
  path = function() path(X, y),
  wald = function() summary(coxph(y ~ X)),
  ten = function() suppressWarnings(path(X, y, dfmax = 10)),
  bootstrap = function() parallel::mclapply(seq_len(read("resamples")), refit, mc.cores = threads),
  cv = function() {
    if (threads > 1) doParallel::registerDoParallel(cores = threads)
    cv.glmnet(X, y, family = "binomial", alpha = l1_ratio, lambda = alphas,
              foldid = read("folds") + 1, parallel = threads > 1)$glmnet.fit
  })

if (arguments[2] == "glmnet") invisible(path(X[1:200, 1:5], if (is_cox) y[1:200] else rep(0:1, 100)))
invisible(gc())
cat("5", file = "/proc/self/clear_refs")
before <- megabytes("VmRSS")
seconds <- system.time(fit <- call())[["elapsed"]]
memory <- megabytes("VmHWM") - before
if (!task %in% c("bootstrap", "wald")) {
  writeBin(as.vector(rbind(fit$lambda, if (is_cox) 0, as.matrix(coef(fit)))), file.path(folder, "path.bin"))
}
cat(seconds, memory, "\n")
