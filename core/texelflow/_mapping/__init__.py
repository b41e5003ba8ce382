"""`vmap`, `scan` and `jacobian`: a function is written down once, and then run on many."""
