"""Plugins for envserver, as a third party would write them."""
