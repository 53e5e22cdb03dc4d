import ctypes
import random
import shlex
import shutil
import subprocess
import sys

import pytest

from cuda import toolchain
from cuda.toolchain import BuildError, BuildOptions, ToolchainError, build_extension, compile_extension, sources

MODULE = """
#include <Python.h>
#include <cuda.h>
#include "answer.h"
#include "embedded_cubins.h"
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sample", NULL, -1};
PyMODINIT_FUNC PyInit_sample(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "answer", ANSWER);
    PyModule_AddIntConstant(module, "pointer_bytes", sizeof(CUdeviceptr));
#ifdef TEXT
    PyModule_AddStringConstant(module, "text", TEXT);
    PyModule_AddObject(module, "blob", PyBytes_FromStringAndSize((const char *)blob_start, blob_size));
#endif
    return module;
}
"""
QUICK = toolchain.extension_options() + BuildOptions(compile_flags=["-O0"])


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / """it's a "folder", é $x"""
    folder.mkdir()
    (folder / "sample.c").write_text(MODULE)
    (folder / "answer.h").write_text("#define ANSWER 42\n")
    return folder


def test_builds_once_until_an_input_changes(project, script, tmp_path, monkeypatch):
    log = tmp_path / "log"
    launcher = script("launcher", f'echo "$@" >> {shlex.quote(str(log))}; exec "$@"')
    monkeypatch.setenv("CC", shlex.join([str(launcher), *toolchain.find_compiler().command]))

    def answer_and_links(options=None):
        return build_extension("sample", project / "sample.c", options).answer, log.read_text().count("-shared")

    assert answer_and_links() == (42, 1)
    assert answer_and_links() == (42, 1)
    (project / "answer.h").write_text("#ifndef ANSWER\n#define ANSWER 43\n#endif\n")
    assert answer_and_links() == (43, 2)
    assert answer_and_links(QUICK + BuildOptions(defines={"ANSWER": 44})) == (44, 3)
    monkeypatch.setenv("CC", shlex.join([*toolchain.find_compiler().command, "-pipe"]))
    assert answer_and_links() == (43, 4)


def test_c_and_cpp_link_together_with_a_static_library(project, cpp_compiler):
    (project / "answer.h").write_text("int answer(void);\n#define ANSWER answer()\n")
    (project / "more.cpp").write_text(
        '#include <string>\nextern "C" int extra(); extern "C" int answer() { return std::stoi("7") + extra(); }'
    )
    for extra in (1, 2):
        toolchain.find_compiler().run(["-c", "-xc", "-", "-o", project / "x.o"], f"int extra() {{ return {extra}; }}")
        options = QUICK + BuildOptions(libraries=[project / "x.o"])
        assert build_extension("sample", [project / "sample.c", project / "more.cpp"], options).answer == 7 + extra


def test_cython_follows_its_cimports_and_headers(project):
    (project / "values.pxd").write_text("cdef enum:\n    OFFSET = 1\n")
    (project / "fast.pyx").write_text(
        "from values cimport OFFSET\nfrom cuda.bindings cimport cydriver\n"
        'cdef extern from "answer.h":\n    int ANSWER\n'
        "answer = ANSWER + OFFSET + <int>cydriver.CUDA_ERROR_NO_DEVICE\n"
    )
    assert build_extension("fast", project / "fast.pyx", QUICK).answer == 143
    (project / "answer.h").write_text("#define ANSWER 52\n")
    assert build_extension("fast", project / "fast.pyx", QUICK).answer == 153
    (project / "values.pxd").write_text("cdef enum:\n    OFFSET = 2\n")
    assert build_extension("fast", project / "fast.pyx", QUICK).answer == 154


def test_cython_follows_an_include_after_a_byte_order_mark(project):
    (project / "marked.pyx").write_text('include "part.pxi"\r\n', encoding="utf-8-sig")
    for answer in (1, 2):
        (project / "part.pxi").write_text(f"answer = {answer}\n")
        assert build_extension("marked", project / "marked.pyx", QUICK).answer == answer


def test_cython_follows_every_spelling_of_cimport(project):
    (project / "parts").mkdir()
    for name in ("__init__", *"abcd"):
        (project / "parts" / f"{name}.pxd").write_text("cdef enum:\n    N = 1\n")
    (project / "spelled.pyx").write_text(
        "from libc.stdint cimport int8_t; from parts.a cimport N as A\n"
        "from cython.cimports.parts.b import N as B\n"
        "from cython.cimports.parts import c\n"
        "import cython.cimports.parts.d as d\n"
        "total = A + B + c.N + d.N\n"
    )
    for number, name in enumerate("_abcd", 123450):
        (project / "parts" / f"{name}.pxd").write_text(f"cdef enum:\n    N = {number}\n")
        (translated,) = sources.prepare("spelled", project / "spelled.pyx", QUICK)
        assert (f"{number:#X}" in translated.path.read_text().upper()) == (name != "_")


def test_cython_can_ask_for_cpp(project, cpp_compiler):
    (project / "plus.pyx").write_text(
        "# distutils: language = c++\n# distutils: libraries = m\n"
        "from libcpp.vector cimport vector\ncdef vector[int] v = [1, 2]\nsize = v.size()\n"
    )
    with pytest.warns(UserWarning, match="ignoring `# distutils:` libraries. Use BuildOptions"):
        assert build_extension("plus", project / "plus.pyx", QUICK).size == 2


@pytest.mark.parametrize(("name", "text"), [("bad.c", "int x = oops;"), ("bad.pyx", "cdef int x = oops")])
def test_failure_shows_the_command_and_the_output(name, text, project):
    (project / name).write_text(text)
    with pytest.raises(BuildError) as caught:
        build_extension("bad", project / name)
    assert str(project / name) in caught.value.command
    assert shlex.join(caught.value.command) in str(caught.value)
    assert "oops" in caught.value.output


def test_mistakes_are_explained(project):
    with pytest.raises(ToolchainError, match="must define PyInit_other"):
        build_extension("other", project / "sample.c", QUICK)
    with pytest.raises(ValueError, match="not a module name"):
        compile_extension("../up", project / "sample.c")
    with pytest.raises(ValueError, match=r"a source ends in \.c"):
        compile_extension("sample", project / "kernel.cu")
    with pytest.raises(FileNotFoundError, match=r"absent\.c"):
        compile_extension("sample", project / "absent.c")
    with pytest.raises(ValueError, match="C identifier"):
        toolchain.embed_cubins({"a-b": b""}, project / "out.o")


def test_any_number_of_cubins_are_embedded(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project))
    contents = {f"k{size}": random.Random(size).randbytes(size) for size in (0, 1, 63, 64, 100_001)}
    (project / "k1.cubin").write_bytes(contents["k1"])
    archive = toolchain.embed_cubins(contents | {"k1": project / "k1.cubin"}, project / "all.o")
    toolchain.find_compiler().run(["-shared", archive, "-o", project / "all.so"])
    library = ctypes.CDLL(str(project / "all.so"))
    for name, data in contents.items():
        start, end = (ctypes.addressof(ctypes.c_char.in_dll(library, f"{name}_{edge}")) for edge in ("start", "end"))
        assert ctypes.c_size_t.in_dll(library, f"{name}_size").value == end - start == len(data)
        assert ctypes.string_at(start, len(data) + 1) == data + b"\0"
        assert start % 64 == 0


def test_changed_cubin_rebuilds(project):
    options = QUICK + BuildOptions(defines={"TEXT": '"x"'})
    for blob in (b"one", b"two"):
        assert build_extension("sample", project / "sample.c", options, cubins={"blob": blob}).blob == blob


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_exported_cmake_project_builds(project, tmp_path):
    text = """it's "a b"; $c \\ #d $<CONFIG> $(HOME) ${CMAKE_VERSION} @x@ [ %s `id` é"""
    literal = '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    options = QUICK + toolchain.cuda_options(libraries=["cudart"]) + BuildOptions(defines={"TEXT": literal})
    library = project / "$<CONFIG>;$(x).o"
    toolchain.find_compiler().run(["-c", "-xc", "-", "-o", library], "int answer(void) { return 42; }")
    (project / "answer.h").write_text("int answer(void);\n#define ANSWER answer()\n")
    options += BuildOptions(libraries=[library])
    folder, build = tmp_path / "exported project", tmp_path / "build folder"
    toolchain.export_cmake(folder, "sample", project / "sample.c", options, cubins={"blob": b"\0\1"})
    subprocess.run(["cmake", "-S", folder, "-B", build], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    code = "import sample; print(sample.answer, sample.blob, sample.text)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=build, text=True) == f"42 b'\\x00\\x01' {text}\n"


def test_export_never_overwrites_a_hand_written_project(project):
    (project / "CMakeLists.txt").write_text("project(mine)")
    with pytest.raises(FileExistsError, match="another folder"):
        toolchain.export_cmake(project, "sample", project / "sample.c")
    assert (project / "CMakeLists.txt").read_text() == "project(mine)"
