"""The values that the differential test tries, and the places where it tries them."""

import re
from collections import defaultdict

from codegen.model import Array, Named, Pointer
from support.calls import CaseMaker

from .differential_plain_sites import PLAIN_PARAMETERS, plain_fields

# `usual` is what the site normally takes.
VALUES = """
    usual; None; True; False; 0; 1; 2; -1; 200; 300; 2**31; 2**32 + 1; 2**63; 2**64; -2**63 - 1; 10**400; Small.TWO
    2.0; 2.0**40; 2.5; -0.5; 1e39; float("inf"); float("nan"); 2j; decimal.Decimal(2); decimal.Decimal("1e400"); fractions.Fraction(5, 2)
    np.int8(2); np.int32(2); np.uint64(2); np.int64(-1); np.True_; np.float16(2); np.float32(2.5); np.float64(2); np.complex64(2)
    np.array(2); np.array(2.5); np.array([2]); np.arange(2, 6); np.arange(2, 6, dtype="u1"); np.arange(2.5, 6); np.ones((4, 4), order="F")
    np.arange(2, 10)[::2]; np.broadcast_to(np.arange(2, 6), 4); np.array([None] * 4); np.array(["2", "3"]); np.bytes_(b"ab" * 4); np.str_("2")
    np.arange(2, 6).astype("M8[s]"); np.ones(2, "i4,f4")[0]
    ctypes.c_int(2); ctypes.c_size_t(2); ctypes.c_float(2.5); ctypes.c_double(1e39); ctypes.c_bool(True); ctypes.c_void_p(2); ctypes.c_void_p()
    ctypes.c_char_p(); ctypes.create_string_buffer(b"ab" * 4, 16); (ctypes.c_uint64 * 4)(2, 3, 4, 5); ctypes.POINTER(ctypes.c_int)()
    ctypes.byref(ctypes.c_int(2)); ctypes.CFUNCTYPE(None)(2); Pair(2, 3)
    ""; "a"; "2"; "ab" * 8; "é"; "a\\0b"; pathlib.Path("ab"); b"ab" * 8; b"2"; b"ab\\0\\0" * 4; b"ab".ljust(16, b"\\0"); b"\\xff" * 64; b"ab" * 128
    bytearray(b"ab" * 8); bytearray(b"a"); bytearray(b"ab" * 32); memoryview(b"ab" * 8); memoryview(bytearray(b"ab" * 8)); array.array("Q", [2, 3, 4, 5])
    d.CUstream(2); d.CUlinkState(2); d.CUdeviceptr(2); d.CUdevice(2); d.cuuint32_t(2); d.cuuint64_t(2); d.CUhostFn(2); d.CUresult(0); d.CUresult(2)
    d.CUstream_flags(0); d.CUmemLocation(); d.CUstream; object(); print; {}; {2: 3}; {2}; range(2, 6)
    having(__int__=2); having(__index__=2); having(__float__=2.5); having(getPtr=kept.getPtr()); having(value=2)
    []; (); [2]; [2, 3]; (2, 3, 4); [2, 3, 4, 5]; [2.5] * 4; [-1] * 4; [None] * 4; [b"ab", b"cd"]; ["ab", "cd"]; [[2], [3]]; [ctypes.addressof(text)] * 2; [np.int64(2)] * 4
    int(usual); float(usual); np.int64(int(usual)); subclass_of(usual); [usual]; (usual, usual); having(value=usual.value)
    tuple(usual); iter(usual); collections.deque(usual); collections.UserList(usual); np.array(list(usual)); usual[0]; usual[:1]; usual * 2
    [int(x) for x in usual]; [float(int(x)) for x in usual]; [np.uint64(int(x)) for x in usual]; [subclass_of(x) for x in usual]; [None for x in usual]
    [d.CUdeviceptr(2) for x in usual]; [d.CUevent(2) for x in usual]; [d.cuuint64_t(2) for x in usual]; [d.CUresult(2) for x in usual]
    [bytearray(x) for x in usual]; [x.decode() for x in usual]; [1e39 for x in usual]; [2**64 for x in usual]; [True for x in usual]
    bytearray(usual); memoryview(usual); list(usual); usual.decode(); np.frombuffer(usual, "u1")
"""
VALUES = re.split(r";\s|\n\s*", VALUES.strip())

CTYPES = "bool char byte ushort int uint longlong size_t float double void_p"
# Module, expression, the usual value, and the items that the recording library reads through each pointer.
WRITTEN_OUT = [
    *(("driver", f"packed(X, ctypes.c_{name})", "2", []) for name in CTYPES.split()),
    ("driver", "packed(X, ctypes.c_wchar)", "'a'", []),
    ("driver", "packed(X, None)", "d.CUdeviceptr(2)", []),
    ("driver", "packed(2, X)", "ctypes.c_int", []),
    ("driver", "d.cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, 0, (X, (ctypes.c_int,) * 2), 0)", "(2, 3)", []),
    *(("driver", f"d.{name}(X)", "2", []) for name in ("CUstream", "CUdeviceptr", "CUdevice", "cuuint32_t", "CUresult")),
    ("driver", "d.CUstream(2) == X", "d.CUstream(2)", []),
    ("driver", "X in d.CUresult", "2", []),
    ("driver", "d.sizeof(X)", "d.CUuuid", []),
    ("driver", "utils.get_cuda_native_handle(X)", "d.CUstream(2)", []),
    ("driver", "d.cuPointerSetAttribute(X, d.CUpointer_attribute(6), 2)", "1", [1]),
    ("driver", "d.cuMemPoolSetAttribute(2, d.CUmemPool_attribute(4), X)", "d.cuuint64_t(2)", [0, 0, 4]),
    ("driver", "d.cuCoredumpSetAttribute(d.CUcoredumpSettings(1), X)", "True", [0, 1, 1]),
    ("driver", "d.cuCoredumpSetAttribute(d.CUcoredumpSettings(5), X)", "b'ab'", [0, 2, 1]),
    *(
        ("driver", f"d.cuLinkCreate(1, [d.CUjit_option.CU_JIT_{option}], [X])", usual, [0, 1, 1])
        for option, usual in [
            ("MAX_REGISTERS", "2"), ("TARGET", "d.CUjit_target(80)"), ("LOG_VERBOSE", "1"),
            ("TARGET_FROM_CUCONTEXT", "0"), ("CACHE_MODE", "d.CUjit_cacheMode(1)"),
        ]
    ),
    ("nvrtc", "m.nvrtcGetErrorString(X)", "m.nvrtcResult(2)", []),
    ("nvrtc", "m.nvrtcCreateProgram(X, b'k', 0, [], [])", "b'ab'", []),
    ("nvrtc", "m.nvrtcCreateProgram(b'', X, 0, [], [])", "b'ab'", []),
    ("nvrtc", "m.nvrtcCompileProgram(X, 0, [])", "m.nvrtcProgram(2)", []),
    ("nvrtc", "m.nvrtcCompileProgram(2, X, [b'ab'] * 2)", "2", []),
    ("nvrtc", "m.nvrtcCompileProgram(2, 2, X)", "[b'ab', b'cd']", []),
    ("nvrtc", "m.nvrtcGetPTX(2, X)", "bytearray(b'ab' * 4)", [0, 2]),
    ("nvrtc", "m.nvrtcDestroyProgram(X)", "m.nvrtcProgram(2)", [1]),
    ("nvrtc", "m.nvrtcSetFlowCallback(2, X, 0)", "2", []),
    ("_v2.nvrtc", "m.create_program(X, b'k', [], [])", "b'ab'", []),
    ("_v2.nvrtc", "m.create_program(b'', X, [], [])", "b'ab'", []),
    ("_v2.nvrtc", "m.create_program(b'', b'k', X, [b'a', b'b'])", "[b'ab', b'cd']", []),
    ("_v2.nvrtc", "m.compile_program(2, X)", "[b'ab', b'cd']", []),
    ("_v2.nvrtc", "m.add_name_expression(X, 'ab')", "2", []),
    ("_v2.nvrtc", "m.add_name_expression(2, X)", "'ab'", []),
    ("nvjitlink", "m.create(X, ['ab'] * 2)", "2", []),
    ("nvjitlink", "m.create(2, X)", "[b'ab', b'cd']", []),
    ("nvjitlink", "m.destroy(X)", "2", [1]),
    ("nvjitlink", "m.add_data(X, 1, b'ab', 2, 'ab')", "2", []),
    ("nvjitlink", "m.add_data(2, X, b'ab', 2, 'ab')", "m.InputType(2)", []),
    ("nvjitlink", "m.add_data(2, 1, X, 2, 'ab')", "b'ab'", [0, 0, 2]),
    ("nvjitlink", "m.add_data(2, 1, b'ab', X, 'ab')", "2", []),
    ("nvjitlink", "m.add_data(2, 1, b'ab', 2, X)", "'ab'", []),
    ("nvjitlink", "m.get_linked_cubin(2, X)", "bytearray(b'ab' * 4)", [0, 2]),
    ("nvjitlink", "m.get_error_log(2, X)", "bytearray(b'ab' * 4)", [0, 2]),
    ("nvvm", "m.get_error_string(X)", "m.Result(2)", []),
    ("nvvm", "m.lazy_add_module_to_program(2, X, 2, 'ab')", "b'ab'", []),
    ("nvvm", "m.add_module_to_program(2, b'ab', 2, X)", "'ab'", []),
    ("nvvm", "m.compile_program(X, 0, [])", "2", []),
    ("nvvm", "m.compile_program(2, 2, X)", "[b'ab', b'cd']", []),
    ("nvvm", "m.get_compiled_result(2, X)", "bytearray(b'ab' * 4)", [0, 2]),
]  # fmt: skip

# Each of these is a deliberate difference, or a field that NVIDIA's package does not let programs set.
UNLIKE = (
    "cuTexRefGetBorderColor", "cuTexRefSetBorderColor", "cuStreamAddCallback", "cuDeviceRegisterAsyncNotification",
    "cuLogsRegisterCallback", "cudaStreamAddCallback", "cudaDeviceRegisterAsyncNotification",
    "dsts", "srcs", "dstActBytes", "unused",
)  # fmt: skip


def site(module, code, usual, reads=(), writes=()):
    return {"module": module, "code": code, "usual": usual, "reads": list(reads), "writes": list(writes)}


def kind_of(model, ctype):
    """Types that differ only in name are converted alike."""
    if isinstance(ctype, Pointer | Array):
        return type(ctype).__name__, kind_of(model, ctype.target if isinstance(ctype, Pointer) else ctype.element)
    if model.record(ctype) or model.enum(ctype):
        return "record" if model.record(ctype) else "enum"
    if isinstance(resolved := model.resolve(ctype), Pointer):
        return type(resolved.target).__name__
    is_handle = isinstance(ctype, Named) and ctype.name.lower().startswith("cu")
    return model.scalar(ctype), is_handle


def parameter_sites(model, library, names):
    maker = CaseMaker(model, library)
    for function in model.functions.values():
        if function.inline or function.name not in names or function.name in UNLIKE:
            continue
        case = maker.case(function)
        types = {parameter.name: parameter.type for parameter in function.signature.parameters}
        for name, usual in case.arguments.items():
            code = f"m.{case.name}({', '.join((case.arguments | {name: 'X'}).values())})"
            # Parameters of one type differ in what they usually get, and in what is read and written.
            ctype = types.get(name.rstrip("_"))
            kind = ctype and kind_of(model, ctype), re.sub(r"[\w.]+", "w", usual)
            # One item, so that the library stays within a shorter list.
            reads, writes = ([min(count, 1) for count in counts] for counts in (case.reads, case.writes))
            is_count = usual == "2" or usual.endswith("(2)")
            yield kind, site(library.name, code, usual, reads, writes) | {"is_count": is_count}


def leaves(model, record, path=""):
    """Yield the path and type of each field, and of those in unnamed structs inside it."""
    for field in record.fields:
        inner = model.record(field.type)
        if inner and "->" in inner.spelling:
            yield from leaves(model, inner, f"{path}{field.name}.")
        elif not field.name.startswith(("reserved", "pad", "_")) and field.name not in UNLIKE:
            yield path + field.name, field.type


def field_sites(model, library, names):
    maker = CaseMaker(model, library)
    for record in model.records.values():
        if (cls := record.spelling.split()[-1]) not in names:
            continue
        for path, ctype in leaves(model, record):
            usual, target = f"m.{cls}().{path}", getattr(ctype, "target", None)
            if target and kind_of(model, target) in ("record", "Named", (model.scalar(Named("CUdeviceptr")), True)):
                usual = f"[m.{maker.class_of(target)}() for _ in range(2)]"
            elif isinstance(ctype, Array) and kind_of(model, ctype.element)[0] == model.scalar(Named("char")):
                usual = f"b'a' * {ctype.length}"
            elif kind_of(model, ctype) == "enum":
                usual = f"list(m.{maker.class_of(ctype)})[0]"
            elif isinstance(kind_of(model, ctype), str) or model.scalar(ctype):
                usual = f"m.{name}()" if (name := maker.class_of(ctype)) else "2"
            yield kind_of(model, ctype), site(library.name, f"assigned(m.{cls}, {path!r}, X)", usual)


def chosen_sites(models, libraries, names, surfaces, chance):
    """Return the sites that are written out, and one of each kind of parameter and field among `names`."""
    by_kind = defaultdict(list)
    for name in ("driver", "runtime"):
        for find in (parameter_sites, field_sites):
            for kind, found in find(models[name], libraries[name], names):
                by_kind[name, find, kind].append(found)
    for name in ("driver", "nvml", "cufile"):
        for kind, row in plain_fields(models[name], libraries[name], surfaces):
            by_kind[kind].append(site(*row))
    return [*(site(*row) for row in (*WRITTEN_OUT, *PLAIN_PARAMETERS)), *map(chance.choice, by_kind.values())]
