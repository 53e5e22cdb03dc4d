"""Run the C preprocessor on a library's headers, and cut its output into declarations."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cuda.toolchain import BuildError

from ..errors import GeneratorError
from ..library import OWN_INCLUDE, Library, load_libraries
from .toolkit import Headers, require_whole

PER_THREAD = "CUDA_API_PER_THREAD_DEFAULT_STREAM"

LITERAL = re.compile(r"""\"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")
_TOKEN = re.compile(
    rf"""(?P<comment>/\*.*?\*/|//[^\n]*)|(?P<directive>^\#[^\n]*)|{LITERAL.pattern}|[{{}};]|[^/"'{{}};\n]+|.""",
    re.DOTALL | re.MULTILINE,
)
_LINE_MARKER = re.compile(r'# \d+ "((?:\\.|[^"\\])*)"')
_OBJECT_MACRO = re.compile(r"#(define|undef) ([A-Za-z]\w*)(?:\s|$)")
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)


@dataclass(frozen=True)
class Declaration:
    """One top-level declaration, with the comments inside it."""

    text: str
    header: str
    doc: str
    inline: bool


@dataclass(frozen=True)
class Macro:
    expansion: str
    per_thread_expansion: str
    header: str
    doc: str


@dataclass(frozen=True)
class Source:
    declarations: tuple[Declaration, ...]
    macros: Mapping[str, Macro]
    borrowed: Mapping[str, str]  # by header, the other library that it belongs to


def include_lines(library: Library, extra_headers: Sequence[str] = ()) -> str:
    """Return C text that includes the library's headers."""
    # cudaProfilerTypedefs.h includes cudaProfiler.h, which comes in another wheel.
    return "".join(
        f"#if __has_include(<{name}>) && __has_include(<{name.replace('Typedefs', '')}>)\n#include <{name}>\n#endif\n"
        if name in library.optional_headers
        else f"#include <{name}>\n"
        for name in (*library.headers, *extra_headers)
    )


def run_preprocessor(headers: Headers, library: Library, options: Sequence[str], source: str) -> str:
    """Preprocess `source`, turning a failure into a message about the toolkit."""
    try:
        return headers.run(["-E", *options], source)
    except BuildError as error:
        # An empty header causes errors that only name the headers which include it.
        for header in (
            path for folder in headers.include_dirs for glob in ("*.h", "crt/*.h") for path in folder.glob(glob)
        ):
            if header.is_file() and header.stat().st_size == 0:
                require_whole(header)
        wheels = " ".join(library.wheels_for(headers.version))
        raise GeneratorError(
            f"the {library.name} headers are incomplete or damaged:\n{error.output.strip()[:1500]}\n"
            f"Reinstall the toolkit, or add a root that has the missing file (wheels: {wheels})."
        ) from None


def preprocess(headers: Headers, library: Library) -> Source:
    """Return what the toolkit's own files declare and define."""
    includes = include_lines(library)
    text = run_preprocessor(headers, library, ["-C", "-dD"], includes)
    declarations, defined_in = _split(_tokens(text, headers, library))
    borrowed = _borrowed_headers(headers, library)
    declarations = _without_unused(declarations, borrowed)
    defined_in = {name: path for name, path in defined_in.items() if path.name not in borrowed}
    legacy, per_thread = (
        _expand(headers, library, includes, names=defined_in, options=options) for options in ([], [f"-D{PER_THREAD}"])
    )
    docs = {path: _macro_docs(path) for path in set(defined_in.values())}
    macros = {
        name: Macro(legacy[name], per_thread[name], path.name, docs[path].get(name, ""))
        for name, path in defined_in.items()
    }
    # A function can be a macro only in per-thread mode.
    unrenamed = {name for item in declarations for name in re.findall(r"(\w+)\s*\(", COMMENT.sub(" ", item.text))[:3]}
    for name, expansion in _expand(headers, library, includes, sorted(unrenamed), [f"-D{PER_THREAD}"]).items():
        if name not in macros and re.fullmatch(rf"{name}\w+", expansion):
            macros[name] = Macro(name, expansion, "", "")
    return Source(tuple(declarations), macros, borrowed)


def _borrowed_headers(headers: Headers, library: Library) -> dict[str, str]:
    """Return the toolkit's headers that the needed libraries read, each with the first library to do so."""
    borrowed: dict[str, str] = {}
    for needed in load_libraries(library.needs) if library.needs else ():
        for word in run_preprocessor(headers, needed, ["-M"], include_lines(needed)).split():
            borrowed.setdefault(Path(word).name, needed.name)
    own = {*library.headers, *(path.name for path in OWN_INCLUDE.rglob("*.h"))}
    return {header: name for header, name in borrowed.items() if header not in own}


def _without_unused(declarations: Sequence[Declaration], borrowed: Mapping[str, str]) -> list[Declaration]:
    """Keep, of another library's declarations, only the types that this one's mention, directly or not."""
    mentioned: set[str] = set()
    kept = []
    for declaration in reversed(declarations):  # C declares a name before its use
        code = COMMENT.sub(" ", declaration.text)
        if declaration.header in borrowed:
            is_type = re.match(r"\s*(typedef|(struct|union|enum)\b[^;*]*\{)", code)
            tags = re.findall(r"(\w+)\s*\{", code)
            if not is_type or mentioned.isdisjoint([declared_name(code), *tags]):
                continue
        mentioned.update(re.findall(r"\w+", code))
        kept.append(declaration)
    return kept[::-1]


def without_attributes(text: str) -> str:
    """Take out what only the compiler needs to know: packing, alignment, visibility and the like."""
    while start := re.search(r"\b(__attribute__|_Alignas|__asm__|_Static_assert)\s*\(", text):
        depth, end = 1, start.end()
        while depth and end < len(text):
            depth += (text[end] == "(") - (text[end] == ")")
            end += 1
        text = f"{text[: start.start()]} {text[end:]}"
    return text


def declared_name(code: str) -> str:
    """Return the name that a declaration without comments introduces, with no need to parse it."""
    outside = re.sub(r"\{.*\}|\[[^\]]*\]|=.*", " ", without_attributes(code), flags=re.DOTALL)
    found = re.search(r"\(\s*\*\s*(\w+)\s*\)\s*\(|(\w+)\s*\((?!\s*\*)|(\w+)\W*$", outside)
    return found[found.lastindex or 0] if found else code.strip()


def _expand(
    headers: Headers, library: Library, includes: str, names: Iterable[str], options: Sequence[str]
) -> dict[str, str]:
    questions = "".join(f'@"{name}" {name} @\n' for name in names)
    output = run_preprocessor(headers, library, ["-P", *options], includes + questions)
    return {name: " ".join(text.split()) for name, text in re.findall(r'@"(\w+)"([^@]*)@', output)}


def _toolkit_file(quoted: str, headers: Headers, library: Library) -> Path | None:
    """Return the file that a line marker names, unless it is the system's."""
    raw = os.fsencode(quoted).decode("unicode_escape").encode("latin-1")
    path = Path(os.path.normpath(os.fsdecode(raw)))
    for folder in (OWN_INCLUDE, *headers.include_dirs):
        if path.is_relative_to(os.path.normpath(folder)):
            # A toolkit can share its folder with the C library's headers, as in /usr/include.
            is_listed = path.relative_to(os.path.normpath(folder)).as_posix() in library.headers
            return path if folder == OWN_INCLUDE or is_listed or _is_nvidias(path) else None
    return None


def _is_nvidias(header: Path) -> bool:
    if header.name.startswith(("cuda", "nv")) or header.parent.name == "crt":
        return True
    with open(header, "rb") as file:
        start = file.read(2000)
    return b"NVIDIA" in start or len(start) < 50  # too short to say is too short to be whole


def _tokens(text: str, headers: Headers, library: Library) -> Iterator[tuple[Path | None, str | None, str]]:
    """Yield each token's toolkit file, kind and text. Entering another file is a token of the kind "file"."""
    files: dict[str, Path | None] = {}
    with_crlf: dict[Path | None, str] = {}
    file: Path | None = None
    for token in _TOKEN.finditer(text):
        kind, piece = token.lastgroup, token.group()
        if kind == "directive" and (marker := _LINE_MARKER.match(piece)):
            if marker[1] not in files:
                files[marker[1]] = found = _toolkit_file(marker[1], headers, library)
                if found:
                    require_whole(found)
                    if b"\r\n" in found.read_bytes():
                        with_crlf[found] = found.read_text(encoding="utf-8", errors="surrogateescape")
            if file != files[marker[1]]:
                file = files[marker[1]]
                yield file, "file", ""
        elif kind == "comment" and "\n\n" in piece and piece not in with_crlf.get(file, piece):
            yield file, kind, piece.replace("\n\n", "\n")  # gcc turns both halves of a CRLF into line ends
        else:
            yield file, kind, piece


def _split(tokens: Iterable[tuple[Path | None, str | None, str]]) -> tuple[list[Declaration], dict[str, Path]]:
    """Return the declarations, and the file that defines each macro."""
    declarations: list[Declaration] = []
    defined_in: dict[str, Path] = {}
    pieces: list[str] = []
    doc, depth = "", 0
    for file, kind, piece in tokens:
        if kind == "file":
            doc = doc if pieces else ""
        elif file is None or (not pieces and piece.isspace()):
            continue
        elif kind == "directive":
            if macro := _OBJECT_MACRO.match(piece):
                defined_in.pop(macro[2], None)
                if macro[1] == "define":
                    defined_in[macro[2]] = file
                    doc = doc if pieces or "\\param" in doc else ""
        elif kind == "comment" and not pieces:
            doc = piece if _is_leading_doc(piece) else doc
        else:
            pieces.append(piece)
            depth += (piece == "{") - (piece == "}")
            if depth == 0 and piece in ";}" and (declaration := _if_complete("".join(pieces), file, doc)):
                if not declaration.text.startswith((";", "_Static_assert")):
                    declarations.append(declaration)
                pieces, doc = [], ""
    if pieces:
        raise GeneratorError(f"a header is truncated inside `{''.join(pieces)[:80]}`. Reinstall the toolkit.")
    return declarations, defined_in


def _if_complete(text: str, file: Path, doc: str) -> Declaration | None:
    """A declaration ends at a semicolon, and an inline function at the end of its body, which is dropped."""
    head = without_attributes(COMMENT.sub(" ", text).partition("{")[0]).rstrip()
    if text.endswith(";"):
        return Declaration(text, file.name, doc, bool(re.match(r"[^(]*\b(static|(__)?inline)", head)))
    return Declaration(head + ";", file.name, doc, True) if head.endswith(")") else None


def _is_leading_doc(comment: str) -> bool:
    is_doxygen = comment.startswith(("/**", "/*!")) and not comment.startswith(("/**<", "/*!<", "/***"))
    return is_doxygen and not re.search(r"[\\@](defgroup|addtogroup|file|\{|\})", comment)


def _macro_docs(header: Path) -> dict[str, str]:
    """Read macros' comments from the file itself, since the preprocessor drops those on a #define line."""
    text = header.read_text(encoding="utf-8", errors="replace")
    comment = r"(?:(?!\*/).)*\*/"
    pattern = rf"(/\*\*(?![<*]){comment})?\s*^[ \t]*#[ \t]*define[ \t]+(\w+)[^\n/]*(/\*\*<{comment}|//!<[^\n]*)?"
    return {name: after or before for before, name, after in re.findall(pattern, text, re.DOTALL | re.MULTILINE)}


def member_docs(text: str) -> Iterator[tuple[str, str]]:
    """Yield each field or enumerator in a declaration, in order, with its comment."""
    name, doc, leading, code = "", "", "", ""
    for token in re.finditer(r"/\*.*?\*/|//[^\n]*|[;,{}]|[^/;,{}]+|/", text, re.DOTALL):
        piece = token.group()
        ends_member = piece in ";,}" or piece.startswith(("/**<", "/*!<", "//!<", "///<"))
        if ends_member and (names := re.findall(r"[A-Za-z_]\w*", re.split(r"[=\[:]", code)[0])):
            if name:
                yield name, doc
            name, doc, leading, code = names[-1], leading, "", ""
        if piece == "{":
            code = leading = ""
        elif piece.startswith(("/*", "//")):
            if ends_member:
                doc += ("\n" if doc else "") + piece
            elif _is_leading_doc(piece):
                leading = piece
        elif not ends_member:
            code += piece
    if name:
        yield name, doc
