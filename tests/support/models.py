"""Read each library's headers once in a test run, however many workers want its model."""

import os
import pickle

from filelock import FileLock

from codegen.library import load_libraries
from codegen.read.load import load_model
from codegen.read.toolkit import check_toolkit


class Models(dict):
    """Models by library, each read when it is first asked for."""

    def __init__(self, tmp_path_factory):
        folder = tmp_path_factory.getbasetemp()
        self.folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    def __missing__(self, name):
        path = self.folder / f"{name}.model"
        with FileLock(f"{path}.lock"):
            if not path.exists():
                libraries = load_libraries([name])
                path.write_bytes(pickle.dumps(load_model(check_toolkit([], libraries), libraries[-1])))
        return self.setdefault(name, pickle.loads(path.read_bytes()))
