"""Quotes commands so that they can be pasted safely into this platform's shell."""

import os
import re
import shlex
import sys
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w./:\\-]+")
# PowerShell or cmd.exe treats these characters specially, even between double quotes.
_ACTIVE = re.compile(r'[$`%!"“”„\n]')


def pasteable(words: Sequence[str]) -> str:
    """Returns the command line that runs the program `words[0]` with the rest as its arguments.

    On Windows, the line works in both cmd.exe and PowerShell if possible. Otherwise it has the form
    `& ... # in PowerShell`, which cmd.exe safely rejects as a syntax error. If `words[0]` is a
    flag, the result is just the quoted arguments, to add to another command.
    """
    if not on_windows():
        return shlex.join(words)
    # A quoted program name works in cmd.exe but not in PowerShell. PROMPT is set only by cmd.exe.
    starts = _PLAIN.fullmatch(words[0]) or "PROMPT" in os.environ
    if starts and not any(map(_ACTIVE.search, words)):
        return " ".join(word if _PLAIN.fullmatch(word) else f'"{word}"' for word in words)
    # Escape single quotes by doubling them. PowerShell also treats curly ones as quotes.
    doubled = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) for word in words)
    quoted = " ".join(f"'{word}'" for word in doubled)
    return quoted if words[0].startswith("-") else f"& {quoted}  # in PowerShell"


def on_windows() -> bool:
    return sys.platform == "win32"
