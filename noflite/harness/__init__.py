"""Running models on benchmarks, and keeping the results."""
