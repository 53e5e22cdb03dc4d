"""However a header is reached or saved, the kernel is the one that the files on disk describe."""

import pytest

from cuda import gpu
from cuda.bindings import nvrtc
from cuda.gpu._compiler import inputs

NAMED_BY_V = "#define K(v) __global__ void k##v() {}\n#define KERNEL(v) K(v)\nKERNEL(V)"
# Source, options, and the file that defines V. The source is src/main.cu, and inc/ is on the search path.
ROUTES = {
    "digraph": ('%:include "v.h"', [], "inc/v.h"),
    "trigraph": ('??=include "v.h"', ["-std=c++11"], "src/v.h"),
    "spliced": ('#inc\\\nlude "v.h"', [], "inc/v.h"),
    "comment of two lines": ('# /*\n*/ include "v.h"', [], "inc/v.h"),
    "macro": ('#define H "v.h"\n#include H', [], "src/v.h"),
    "stringified": ("#define S(x) #x\n#include S(../other/v.h)", [], "other/v.h"),
    "pasted": ("#define S(x) #x\n#define P(a, b) S(a##b.h)\n#include P(v, v)", [], "src/vv.h"),
    "absolute macro": ("#include H", ['-DH="{root}/other/v.h"'], "other/v.h"),
    "forced": ("", ["-include", "{root}/other/v.h"], "other/v.h"),
    "forced from the working folder": ("", ["-include", "v.h"], "v.h"),
    "beside a link": ('#include "a/common.h"\n#include "b/common.h"', [], "inc/b/config.h"),
    "macro in a header with a mark": ('#include "a/marked.h"', [], "inc/a/v.h"),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    for folder in ("src", "other", "inc/a", "inc/b"):
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path


def kernel_names(source, *options, **keywords):
    """The compiler's value of V shows in the name of the kernel."""
    return gpu.compile(source, options, include_dirs="inc", **keywords).kernel_names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("route", ROUTES)
def test_an_edit_is_noticed(route, encoding, root):
    text, options, file = ROUTES[route]
    (root / "common.h").write_text('#include "config.h"\n')
    for folder in ("inc/a", "inc/b"):
        (root / folder / "common.h").symlink_to("../../common.h")
        (root / folder / "config.h").touch()
    (root / "inc/a/marked.h").write_text('#define H "v.h"\n#include H\n', "utf-8-sig")
    (root / "src/main.cu").write_text(f"{text}\n{NAMED_BY_V}")
    for number in (1, 2):
        (root / file).write_text(f"#define V {number}\n", encoding)
        assert kernel_names(root / "src/main.cu", *(each.format(root=root) for each in options)) == [f"k{number}"]


def test_a_copy_does_not_hide_the_nearer_header_of_that_name(root):
    (root / "inc/v.h").write_text("#ifdef H\n#define V 1\n#endif\n", "utf-8-sig")
    (root / "inc/a/v.h").write_text("#define V 2\n")
    (root / "inc/a/outer.h").write_text('#include <v.h>\n#define H "v.h"\n#include H\n')
    assert kernel_names(f"#include <a/outer.h>\n{NAMED_BY_V}") == ["k2"]


def test_a_decoded_header_with_two_names_is_included_once(root):
    (root / "inc/v.h").write_text("#pragma once\nstruct S {};\n#define V 1\n", "utf-8-sig")
    (root / "inc/link.h").symlink_to("v.h")
    assert kernel_names(f'#include "v.h"\n#include "link.h"\n#include "a/../v.h"\n{NAMED_BY_V}') == ["k1"]


def test_a_link_that_is_pointed_at_another_known_header(root):
    for number in (1, 2):
        (root / f"inc/{number}.h").write_text(f"#undef V\n#define V {number}\n")
    for number in (1, 2):
        (root / "inc/v.h").unlink(missing_ok=True)
        (root / "inc/v.h").symlink_to(f"{number}.h")
        assert kernel_names(f'#include "1.h"\n#include "2.h"\n#include "v.h"\n{NAMED_BY_V}') == [f"k{number}"]


@pytest.mark.parametrize("start", ["", "#line 1"], ids=["traced", "not traced"])
def test_a_macro_in_the_toolkit_that_leads_to_an_own_header(start, root, monkeypatch):
    monkeypatch.setattr(inputs, "_toolkit_dirs", lambda: (str(root / "other"),))
    (root / "other/library.h").write_text("#include CONFIG\n")
    for number in (1, 2):
        (root / "inc/v.h").write_text(f"#define V {number}\n")
        assert kernel_names(f"{start}\n#include <library.h>\n{NAMED_BY_V}", "-DCONFIG=<v.h>") == [f"k{number}"]


def test_a_header_behind_a_macro_is_not_mixed_in_later(root):
    (root / "inc/v.h").write_text("template <int N> __global__ void k() {}")
    program = gpu.compile("#include H", defines={"H": "<v.h>"}, include_dirs="inc")
    assert "k<1>" in program
    (root / "inc/v.h").write_text("template <int N> __global__ void k(int) {}")
    with pytest.raises(gpu.Error, match="have changed"):
        program["k<2>"]


@pytest.mark.parametrize("start", ["", "\ufeff", '# 1 "generated.h" 1\n# 2 "v.h" 2\n# 2 "other.h" 2\n'], ids=ascii)
def test_ordinary_headers_are_cached(start, root, monkeypatch):
    (root / "inc/v.h").write_text(f"{start}#define V 1\n", "utf-8")
    source = f'#include <vector_types.h>\n#include "v.h"\n{NAMED_BY_V}'
    assert kernel_names(source) == ["k1"]
    monkeypatch.delattr(nvrtc, "nvrtcCompileProgram")
    assert kernel_names(source) == ["k1"]


def test_the_time_in_an_option_is_not_cached(root):
    gpu.compile("__device__ char stamp[] = NOW;", "-DNOW=__TIME__")
    assert not list(root.glob("cache/programs/*"))
