"""Tables and simulations for the training benchmarks."""
