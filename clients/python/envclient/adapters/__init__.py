"""A server's environments as Gymnasium's `Env` and `VectorEnv`."""
