//! Fits load models by MCMC, and forecasts from them.
