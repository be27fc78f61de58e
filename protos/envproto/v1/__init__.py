"""Version 1 of the protocol, and the code generated from it."""
