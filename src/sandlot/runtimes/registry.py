"""The runtimes, by name. Nothing else imports a runtime's package."""

from __future__ import annotations

from sandlot.model.protocols.runtime import Runtime


def _gvisor() -> Runtime:
    from sandlot.runtimes.gvisor.runtime import Gvisor

    return Gvisor()


def _container() -> Runtime:
    from sandlot.runtimes.container.runtime import Crun

    return Crun()


def _microvm() -> Runtime:
    from sandlot.runtimes.microvm.runtime import Qemu

    return Qemu()


# Each is imported on first use, since a keeper needs only its own.
_LOADERS = {"gvisor": _gvisor, "container": _container, "microvm": _microvm}
NAMES = tuple(_LOADERS)


def load(name: str) -> Runtime:
    return _LOADERS[name]()
