"""The logic behind ci/audit, ci/fuzz, ci/reproduce, ci/coverage, ci/faults and ci/mutate."""
