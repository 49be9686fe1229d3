"""Makes `shm://` known to the `limits` library, which has no entry point for plugins.

The build also installs this file as a top-level module, with a .pth file that imports it, so an
application need change only its `storage_uri`. It must therefore import nothing costly.
"""

import sys


def _create(uri: str, **options: object) -> object:
    from shmsentinel.limits_storage import SharedMemoryStorage

    return SharedMemoryStorage(uri, **options)  # type: ignore[arg-type]


def _register() -> None:
    getattr(sys.modules.get("limits.storage"), "SCHEMES", {}).setdefault("shm", _create)


class _Watcher:
    """Finds no module. It only notices `limits` importing its strategies, which come last."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "limits.strategies":
            _register()


_register()
sys.meta_path.insert(0, _Watcher())
