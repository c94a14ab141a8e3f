"""Quotes commands so that they can be pasted safely into this platform's shell."""

import os
import re
import shlex
import sys
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w./:\\-]+")
# PowerShell or cmd.exe acts on these even between double quotes.
_ACTIVE = re.compile(r'[$`%!"“”„\n]')


def pasteable(words: Sequence[str]) -> str:
    """Returns the command line that runs the program `words[0]` with the other words.

    On Windows it serves both cmd.exe and PowerShell, where one line can. Otherwise it is for
    PowerShell, says so, and starts with an `&`, at which cmd.exe stops with a syntax error. If
    `words[0]` is a flag, the result is only a piece of a command line.
    """
    if not on_windows():
        return shlex.join(words)
    # Only cmd.exe, which sets PROMPT, runs a program whose name is in quotes.
    starts = _PLAIN.fullmatch(words[0]) or "PROMPT" in os.environ
    if starts and not any(map(_ACTIVE.search, words)):
        return " ".join(word if _PLAIN.fullmatch(word) else f'"{word}"' for word in words)
    # PowerShell takes the typographic single quotes for quotes too.
    doubled = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) for word in words)
    quoted = " ".join(f"'{word}'" for word in doubled)
    return quoted if words[0].startswith("-") else f"& {quoted}  # in PowerShell"


def on_windows() -> bool:
    return sys.platform == "win32"
