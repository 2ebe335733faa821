"""The logic behind ci/audit, ci/fuzz, ci/reproduce, ci/faults and ci/mutate."""
