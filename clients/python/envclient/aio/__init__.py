"""The client for asyncio. Its calls, arguments and errors are those of `envclient`, awaited."""

from envclient.aio.client import Client, connect
from envclient.aio.session import Session

__all__ = ["Client", "Session", "connect"]
