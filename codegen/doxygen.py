"""Convert a Doxygen comment to reStructuredText."""

from __future__ import annotations

import functools
import html
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

# Given a C name, the markup that refers to it.
Linker = Callable[[str], str]

_SECTION = re.compile(
    r"(?<![\w\\])[\\@](brief|details|param|returns?|retval|sa|see|notes?|warning|deprecated|par|note_\w+|notefnerr)\b"
)
_CODE = re.compile(r"[\\@](?:code|verbatim)\b(?:\{[.\w]+\})?(.*?)[\\@]end(?:code|verbatim)", re.DOTALL)
_DROPPED = re.compile(
    r"\\latexonly.*?\\endlatexonly|\\xmlonly.*?\\endxmlonly|[\\@](?:ingroup|typedef|struct|anchor|cond|name)\b[^\n]*",
    re.DOTALL,
)
_INLINE = re.compile(
    r"[\\@]link\s+[#:]*\w+\s+(?P<link>\w+)\s*[\\@]endlink"
    r'|[\\@]ref\s+[#:]*(?P<ref>\w+)(?:\(\))?(?:\s+"(?P<title>[^"]*)")?'
    r"|[\\@][pac]\s+(?:::)?(?P<code>[*&]*\w+(?:(?:\.|->|::)\w+|\[\w*\])*)"
    r"|(?:(?<=\s):)?(?P<scope>\b\w+)?::+(?P<name>[A-Za-z_]\w*(?:(?:::|\.)[A-Za-z_]\w*)*)(?:\(\))?"
    r"|(?<![\w&/])#(?P<hashed>(?:cu|CU|nv|NV)\w+)"
    r"|`+(?P<quoted>[^`]+)`+"
)
_MARKUP = re.compile(r"[\\@#`]|::")  # far quicker to rule out than _INLINE
_BULLET = re.compile(r"(\s*)(?:-#|[-*+]|\d+\.)\s+(?=\S)")
_TAG = re.compile(r"</?(?:b|i|tt|em|small|ul|ol|li|table|tr|td|th|p|a|sup|sub|code)\b[^>]*>", re.IGNORECASE)
_LABELS = {"note": "Note:", "notes": "Note:", "warning": "Warning:", "deprecated": "Deprecated."}

# Aliases whose text lives in NVIDIA's Doxygen configuration, not in the headers. The others are dropped.
_NOTES = {
    "notefnerr": "It may also return an error from an earlier asynchronous launch.",
    "note_sync": "It is synchronous in most cases.",
    "note_async": "It is asynchronous in most cases.",
    "note_null_stream": "A null stream means the default stream.",
    "note_callback": "It must not be called from a stream callback.",
    "note_graph_thread_safety": "Graph objects are not thread-safe.",
    "note_destroy_ub": "The handle must not be used afterwards.",
}


@dataclass
class Comment:
    """A comment's parts, still as Doxygen text."""

    body: list[str] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)
    directions: dict[str, str] = field(default_factory=dict)  # "in", "out" or "in,out", where the comment says
    returns: str = ""
    see_also: str = ""


@functools.cache  # each is read for the roles, the docstring, the stub and the page
def read_comment(raw: str) -> Comment:
    """Split a comment into its sections."""
    text = re.sub(r"/\*[*!]<?|^\s*//[/!]<?|\s*\*+/", "", raw, flags=re.MULTILINE)
    text = _DROPPED.sub("", re.sub(r"^[ \t]*\*+(?=\s|$)", "", text.expandtabs(4), flags=re.MULTILINE))
    comment = Comment()
    notes = []
    start, *sections = _SECTION.split(text)
    comment.body.append(start)
    for command, content in zip(sections[::2], sections[1::2], strict=True):
        first, *after = re.split(r"\n\s*\n", content, maxsplit=1)
        if command == "param" and (match := re.match(r"\s*(?:\[([a-z, ]+)\])?\s*(\w+)[\s:-]*(.*)", first, re.DOTALL)):
            comment.parameters[match[2]] = match[3]
            comment.directions[match[2]] = (match[1] or "").replace(" ", "")
        elif command in ("return", "returns", "retval"):
            comment.returns += first + "\n"
        elif command in ("sa", "see"):
            comment.see_also += first + "\n"
        elif command.startswith("note_") or command == "notefnerr":
            notes.append(_NOTES.get(command, ""))
            after = [content]
        else:
            after = [f"{_LABELS.get(command, '')} {content.strip()}"]
        comment.body += after
    comment.body.append(" ".join(notes))
    return comment


def to_rst(text: str, link: Linker, *, escape: bool) -> str:
    """Convert paragraphs, lists, tables and code. Docstrings are read as they are, and so are not escaped."""
    blocks: list[str] = []
    for index, part in enumerate(_CODE.split(text)):
        if index % 2 == 0:
            blocks += _prose(part, link, escape)
        elif code := textwrap.dedent(re.sub(r"(?<!\w)::(?=\w)|\\p ", "", part).strip("\n")).strip():
            blocks.append(".. code-block:: text\n\n" + textwrap.indent(code, "    "))
    return "\n\n".join(blocks)


def one_line(text: str, link: Linker, *, escape: bool) -> str:
    """Convert text that has to stay one paragraph, such as a parameter's."""
    return _inline(_TAG.sub(" ", _CODE.sub(r"\1", text)), link, escape)


def _prose(text: str, link: Linker, escape: bool) -> Iterator[str]:
    if "<" in text:
        text = re.sub(r"\s*<(?:li|tr)\b[^>]*>\s*", "\n- ", text)
        text = re.sub(r"\s*</t[dh]>\s*<t[dh]\b[^>]*>\s*", "; ", text)
        text = _TAG.sub("", re.sub(r"</(?:table|ul|ol)>", "\n\n", text))
    levels: list[int] = []
    for paragraph in re.split(r"\n\s*\n", text):
        items: list[tuple[int | None, str]] = []
        for line in paragraph.splitlines():
            if bullet := _BULLET.match(line):
                items.append((len(bullet[1]), line[bullet.end() :]))
            elif items:
                items[-1] = (items[-1][0], f"{items[-1][1]} {line}")
            else:
                items.append((None, line))
        for indent, words in items:
            if not (converted := _inline(words, link, escape)):
                continue
            levels = [] if indent is None else [*(level for level in levels if level < indent), indent]
            margin = "  " * len(levels)
            lines = re.findall(r"\S.{0,88}(?=\s|$)|\S+", converted) if not escape else [converted]
            yield (margin[2:] + "- " if levels else "") + f"\n{margin}".join(lines)


def _inline(text: str, link: Linker, escape: bool) -> str:
    if not text or text.isspace():
        return ""
    text = " ".join(re.sub(r"<br\s*/?>|\\n\b", " ", text).split())
    pieces: list[str] = []
    position = 0
    for match in _INLINE.finditer(text) if _MARKUP.search(text) else ():
        pieces.append(_plain(text[position : match.start()], escape))
        if match["title"]:
            markup = _plain(match["title"], escape)
        elif literal := match["code"] or match["quoted"]:
            markup = f"``{_plain(literal, False).strip() or '?'}``"
        else:
            scoped = "::".join(filter(None, (match["scope"], match["name"])))
            markup = link(match["link"] or match["ref"] or match["hashed"] or scoped)
        # reST only sees markup that stands apart from the words around it.
        before, after = "".join(pieces)[-1:], text[match.end() : match.end() + 1]
        opening = "\\ " if escape and before not in " ([{/-:" else ""
        closing = "\\ " if escape and after not in " .,;:!?)]}/-'\"" else ""
        pieces.append(opening + markup + closing)
        position = match.end()
    line = " ".join("".join([*pieces, _plain(text[position:], escape)]).split())
    if escape:
        line = re.sub(r"::$", ":", line).removesuffix("\\")
        # Left alone, these would start a list, a directive or a transition.
        line = "\\ " + line if re.match(r"[^\w`:\\]|\w+[.)]( |$)|:(?!py:)", line) else line
    return line


def _plain(text: str, escape: bool) -> str:
    if "\\" in text or "@" in text:
        text = re.sub(r"\\[A-Za-z]\w*|(?<![\w.])@[a-z]+\b|\\(?=\W|_)|\\$", "", text)
    if "&" in text:
        text = re.sub(r"&\w+;", lambda entity: html.unescape(entity[0]), text)
    return re.sub(r"([*|`\\]|_(?![A-Za-z0-9]))", r"\\\1", text) if escape else text
