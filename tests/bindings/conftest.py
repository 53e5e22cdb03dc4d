import pytest

from codegen.library import load_libraries
from support import recorder
from support.models import Models


@pytest.fixture(scope="session")
def libraries():
    return {library.name: library for library in load_libraries()}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return Models(tmp_path_factory)


@pytest.fixture(scope="session")
def recording_driver(models, libraries, tmp_path_factory):
    return recorder.build(models["driver"], libraries["driver"], tmp_path_factory.mktemp("driver") / "libcuda.so.1")


@pytest.fixture(scope="session")
def matching_peer(peer_python):
    """NVIDIA's package, if it is for the toolkit that ours was built from."""
    from cuda.bindings import driver

    theirs = recorder.run("from cuda.bindings import driver; print(driver.CUDA_VERSION)", python=peer_python).stdout
    if int(theirs) != driver.CUDA_VERSION:
        pytest.skip(f"NVIDIA's package here is for CUDA {theirs.strip()}, and this build is for {driver.CUDA_VERSION}")
    return peer_python
