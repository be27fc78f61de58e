"""The server: environments behind the protocol."""
