"""Runs the libraries that hone builds."""

from .errors import Error
from .network import Network, Port, load

__all__ = ["Error", "Network", "Port", "load"]
