"""`borrow.py PACKAGE MODULE ARGS` runs MODULE with `rig` and PACKAGE (a path) made importable.

Their folder cannot simply join `sys.path`: it also holds libraries built for another Python.
"""

import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class BorrowedPackages:
    def __init__(self, *packages: Path) -> None:
        self._folders = {package.stem: str(package.parent) for package in packages}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


if __name__ == "__main__":
    package, module = sys.argv.pop(1), sys.argv.pop(1)
    sys.meta_path.insert(0, BorrowedPackages(Path(package), Path(__file__).parents[1]))
    runpy.run_module(module, run_name="__main__", alter_sys=True)
