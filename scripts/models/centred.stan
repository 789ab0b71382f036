// Six group means, centred, with a generated quantity.
transformed data {
  vector[6] y = [3.1, -1.2, 0.4, 6.3, 2.2, -3.5]';
}
parameters {
  real centre;
  real<lower=0> spread;
  vector[6] means;
}
model {
  centre ~ normal(0, 5);
  spread ~ gamma(3, 1);
  means ~ normal(centre, spread);
  y ~ student_t(5, means, 2);
}
generated quantities {
  real next = normal_rng(centre, spread);
}
