term_columns <- function(term, data) {
  x <- if (!is.null(term$column)) data[[term$column]]
  switch(term$kind,
    omitted = NULL,
    number = cbind(x),
    factor = {
      code <- match(x, unlist(term$levels), nomatch = length(term$levels) + 1)
      rbind(diag(length(term$levels)), unlist(term$shares))[code, -1, drop = FALSE]
    },
    spline = {
      k <- unlist(term$knots); a <- k[length(k) - 1]; b <- k[length(k)]
      P <- function(v) pmax(v, 0)^3
      bend <- function(kj) P(x - kj) - (P(x - a) * (b - kj) - P(x - b) * (a - kj)) / (b - a)
      cbind(x, do.call(cbind, lapply(head(k, -2), bend)) / (b - k[1])^2)
    },
    interaction = {
      left <- term_columns(term$left, data); right <- term_columns(term$right, data)
      do.call(cbind, lapply(seq_len(ncol(left)), function(j) left[, j] * right))
    })
}

predict_risk <- function(path, data, time = NULL) {
  model <- jsonlite::read_json(path)
  stopifnot(model$format <= 2, is.null(model$correction))
  by_cause <- function(lists) do.call(cbind, lapply(lists, unlist))
  X <- do.call(cbind, lapply(model$terms, term_columns, data))
  eta <- model$intercept + X %*% by_cause(model$coefficients)
  if (model$family == "logistic") return(plogis(eta[, 1]))

  omitted <- unlist(lapply(model$terms, function(term) if (term$kind == "omitted") term$column))
  labels <- if (length(omitted)) do.call(paste, c(data[omitted], sep = ", ")) else "all"
  strata <- model$baseline$strata
  places <- rep_len(match(labels, sapply(strata, `[[`, "stratum")), nrow(data))
  risk <- sapply(seq_len(nrow(data)), function(i) {
    own <- strata[[places[i]]]
    stopifnot(time <= own$last)
    h <- by_cause(own$increments)[unlist(own$times) <= time, , drop = FALSE]
    h <- sweep(h, 2, exp(eta[i, ] - unlist(model$baseline$centres)), "*")
    if (ncol(h) == 1) return(1 - exp(-sum(h)))
    H <- rowSums(h)
    sum(h[, 1] / pmax(H, 1) * head(cumprod(c(1, pmax(1 - H, 0))), -1))
  })
  line <- model$recalibration
  if (is.null(line)) return(risk)
  stopifnot(time == line$horizon)
  plogis(line$intercept + line$slope * qlogis(risk))
}
