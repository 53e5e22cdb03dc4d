"""Which package may import which, and the order of the folders inside each. Imports inside functions count."""

import ast
import importlib.util
import re

import pytest

from codegen import PROJECT_ROOT

CUDA = PROJECT_ROOT / "cuda_bindings/cuda"
CYTHON_IMPORT = re.compile(r"^ *(from [\w.]+ c?import (?:\([^)]*\)|.+)|c?import [\w.]+.*)$", re.MULTILINE)

# A folder or module imports only itself, and what stands on earlier lines or on its own.
ORDER = {
    "codegen": [
        "errors model library annotations doxygen stamp release",
        "read",
        "plan",
        "emit",
        "report generate build __main__",
    ],
    "cuda.gpu": [
        "errors",
        "_execution",
        "_memory",
        "_signature",
        "_compiler",
        "_textures",
        "_kernels",
        "_graphs",
        "_diagnose",
        "__init__ __main__ compiled binary ctype device parameter program recipe textures",
    ],
    "cuda.sim.driver": ["model", "api", "execution", "memory", "kernels", "graphs", "older_forms", "__init__"],
    "cuda.sim.ptx": [
        "errors findings limits",
        "images",
        "frontend",
        "lowering",
        "passes",
        "emit",
        "native",
        "space places faults program launch",
        "__init__",
    ],
}


def folder_of(package):
    return (CUDA.parent if package.startswith("cuda.") else PROJECT_ROOT).joinpath(*package.split("."))


def imported_names(source, package, *, is_cython=False):
    """Yield the absolute name of everything that a source imports."""
    if is_cython:  # Python's parser reads only its import statements
        source = "\n".join(CYTHON_IMPORT.findall(source)).replace("cimport", "import")
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module, names, level):
                origin = importlib.util.resolve_name("." * level + (module or ""), package)
                yield from (f"{origin}.{each.name}" for each in names)
            case ast.Call(ast.Attribute(attr="import_module") | ast.Name("import_module"), [ast.Constant(name), *_]):
                yield importlib.util.resolve_name(name, package)


def imports(package):
    """Yield each source file of a package, relative to it, with each name that it imports."""
    folder = folder_of(package)
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".py", ".pyx", ".pxd", ".pxi") and "_generated" not in path.parts:
            inside = path.relative_to(folder)
            parent = ".".join([package, *inside.parts[:-1]])
            for name in imported_names(path.read_text(encoding="utf-8"), parent, is_cython=path.suffix != ".py"):
                yield inside, name


def test_every_form_of_import_is_seen():
    source = "def f():\n    from ..a import (b,\n c)\n    import d.e\n    importlib.import_module('.g')\n"
    assert set(imported_names(source, "p.q")) == {"p.a.b", "p.a.c", "d.e", "p.q.g"}
    source = "cimport a\ncdef f():\n    from .b cimport (c,\n d)\n"
    assert set(imported_names(source, "p", is_cython=True)) == {"a", "p.b.c", "p.b.d"}


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("cuda.toolchain", r"cuda\.(bindings|gpu|sim)|codegen"),
        ("cuda.bindings", r"cuda\.(toolchain|gpu|sim)|codegen"),
        ("cuda.gpu", r"cuda\.sim|codegen|cuda\.bindings\._(?!_version__)"),
        ("cuda.gpu._compiler", r"cuda\.gpu\.(_execution|_memory)"),
        ("cuda.sim", r"cuda\.gpu|codegen"),
        ("cuda.sim.ptx", r"cuda\.sim\.(driver|runtime)|cuda\.bindings"),
        ("codegen", r"cuda\.(bindings|gpu|sim)"),
        # So that a wrong annotation cannot cancel itself out in a test.
        ("codegen.emit.simulator", r"codegen\.(plan|annotations)"),
    ],
)
def test_packages(package, forbidden):
    found = list(imports(package))
    wrong = {(path.name, name) for path, name in found if re.match(forbidden, name)}
    assert len(found) > 10
    assert wrong <= {("_loader.pyx", "cuda.sim")}  # its resolver, when CUDA_SIM is set


@pytest.mark.parametrize("package", ORDER)
def test_imports_run_one_way(package):
    rank = {name: index for index, names in enumerate(ORDER[package]) for name in names.split()}
    parts = {path.name.partition(".")[0] for path in folder_of(package).iterdir() if path.name != "py.typed"}
    inner = [
        (path, used)
        for path, name in imports(package)
        if name.startswith(f"{package}.") and (used := name.removeprefix(f"{package}.").partition(".")[0]) in parts
    ]
    assert len(inner) > 50
    assert {f"{path} imports {used}" for path, used in inner if rank[path.parts[0].split(".")[0]] < rank[used]} == set()
