// Eight schools in Stan (Rubin 1981), with a pointwise likelihood and replicated data.
transformed data {
  vector[8] y = [28, 8, -3, 7, -1, 1, 18, 12]';
  vector[8] sigma = [15, 10, 16, 11, 9, 11, 10, 18]';
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[8] z;
}
transformed parameters {
  vector[8] theta = mu + tau * z;
}
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  z ~ std_normal();
  y ~ normal(theta, sigma);
}
generated quantities {
  array[8] real y_rep = normal_rng(theta, sigma);
  vector[8] log_lik;
  for (j in 1 : 8) {
    log_lik[j] = normal_lpdf(y[j] | theta[j], sigma[j]);
  }
}
