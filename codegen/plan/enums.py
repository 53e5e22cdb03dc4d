"""Plan enum classes, and the exceptions that the lower-case modules derive from their status enum."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from ..model import Enum
from .conversions import Conversions, number
from .declarations import Number, Reference
from .members import AliasPlan, BaseErrorPlan, CheckerPlan, EnumMember, EnumPlan, ErrorPlan, Member


def _shared_words(names: list[str]) -> str:
    """Return the words that every name starts with, each with its underscore."""
    columns = zip(*(re.findall("[^_]*_", name) for name in names), strict=False)
    return "".join(words[0] for words in itertools.takewhile(lambda words: len(set(words)) == 1, columns))


def plan_enum(name: str, enum: Enum, doc: str, conversions: Conversions) -> EnumPlan:
    """Plan a C enum. Lower-case modules drop the prefix that all of its members share."""
    style = conversions.style
    prefix = _shared_words([member.name for member in enum.members]) if style.naming == "python" else ""
    if len(enum.members) == 1 or not all(member.name[len(prefix) :].isidentifier() for member in enum.members):
        prefix = style.constant_prefix
    prefix = style.member_prefixes.get(name, prefix)
    members = []
    for member in enum.members:
        names = [member.name.removeprefix(prefix)]
        if style.naming == "python" and style.prefix and member.name.startswith(style.prefix):  # in camel case
            names = [style.constant_name(member.name), member.name.removeprefix(style.prefix)]
        if style.keep_long_names:
            names.append(member.name.removeprefix(style.constant_prefix))
        for old, new in style.enum_prefixes.get(name, {}).items():
            names.append(member.name.replace(old, new, 1) if member.name.startswith(old) else names[0])
        members += [EnumMember(alias, member.name, member.value, member.doc) for alias in dict.fromkeys(names)]
    return EnumPlan(name, doc, number(conversions.model.scalars[enum.tag]), _with_aliases(name, members, conversions))


def _with_aliases(name: str, members: list[EnumMember], conversions: Conversions) -> tuple[EnumMember, ...]:
    """Add the names that no rule gives. They come first, so that they are what a value prints as.

    Where NVIDIA's package has an older, smaller count, its name has that value and the C name has the header's.
    """
    docs = {member.c_name: member.doc for member in members}
    aliases = [
        EnumMember(alias, c_name, conversions.constants[c_name], docs.get(c_name, ""))
        for alias, c_name in conversions.style.enum_aliases.get(name, {}).items()
        if c_name in conversions.constants
    ]
    taken = {alias.name for alias in aliases}
    listed = [*aliases, *(member for member in members if member.name not in taken)]
    older = conversions.style.peer_values
    pinned = {member.c_name: member for member in listed if older.get(member.c_name, member.value) < member.value}
    listed = [replace(member, value=older[member.c_name]) if member.c_name in pinned else member for member in listed]
    return (*listed, *(replace(member, name=c_name) for c_name, member in pinned.items()))


def plan_macro_enums(conversions: Conversions) -> Iterator[EnumPlan]:
    """Plan the enums that group macros. The pattern's group is the member's name."""
    for name, pattern in conversions.style.macro_enums.items():
        members = []
        for c_name, value in conversions.constants.items():
            if match := re.fullmatch(pattern, c_name):
                member = match[1] if match[1].isupper() else conversions.style.lower(match[1]).upper()
                macro = conversions.model.constants.get(c_name)
                members.append(EnumMember(member, c_name, value, macro.doc if macro else ""))
        if listed := _with_aliases(name, members, conversions):
            yield EnumPlan(name, "", Number(8, any(member.value < 0 for member in listed)), listed)


def plan_errors(conversions: Conversions) -> Iterator[Member]:
    """Plan the module's exception, a subclass for each status if the style has them, and the checking functions."""
    style, error = conversions.style, Reference(conversions.style.error)
    statuses, *details = conversions.status_enums()
    enums = (enum for enum in conversions.model.enums.values() if conversions.class_name(enum.tag) == statuses.name)
    subclasses = {}
    for member in next(enums).members if style.error_per_status else ():
        words = member.name.partition("_ERROR_")[2].removesuffix("_ERROR")
        if not words:
            continue
        plain = words.title().replace("_", "") + "Error"
        subclasses[member.value] = name = style.error_names.get(plain, plain)
        yield ErrorPlan(name, member.doc or f"::{member.name}", error)
        if name != plain:
            yield AliasPlan(plain, "", Reference(name))
    doc = f"A failed call to {conversions.library.title}. `status` is its code."
    detail = details[0] if details else None
    yield BaseErrorPlan(style.error, doc, None, statuses, subclasses, style.error_text, style.error_function, detail)
    for name, table in style.checkers.items():
        tolerated = table.get("tolerated", ())
        doc = f"Raise `{style.error}` unless a status is {' or '.join(['success', *map('::{}'.format, tolerated)])}."
        yield CheckerPlan(name, doc, error, tuple(map(conversions.constant, tolerated)), table.get("result"))
