"""Sandlot gives an agent its own Linux computer. The names in `__all__` are its public interface."""

import importlib

__version__ = "0.1.0"

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from sandlot.client.public import *  # noqa: F403
else:
    # Loaded on first use, since the keeper and the server import this package too.
    def __getattr__(name: str) -> object:
        if name == "__all__" or name[:1].isupper():
            public = importlib.import_module("sandlot.client.public")
            if hasattr(public, name):
                return getattr(public, name)
        raise AttributeError(f"module 'sandlot' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
