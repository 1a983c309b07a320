"""One machine: its keeper, pool, runtime and network, and the link to init in each sandbox."""
