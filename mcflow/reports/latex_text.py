"""Turns text into LaTeX that needs no package. The names of our quantities become symbols."""

import re
import unicodedata

from theory.setup.parameters import SCALARS

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P - Sigma T Upsilon Phi X Psi Omega"
_ESCAPES = (
    {character: f"\\{character}" for character in "#$%&_{}"}
    # Braces keep a [ or * at the start of a table row from being read as part of the \\ before it.
    | {character: f"{{{character}}}" for character in "[*`"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"±": r"$\pm$", "∞": r"$\infty$", "×": r"$\times$", "−": "$-$", "°": r"$^\circ$"}
    | {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ł": r"\l{}"}
    | {"–": "--", "—": "---", "’": "'", "\N{NO-BREAK SPACE}": "~"}
    | {
        chr(ord(first) + place): f"$\\{name}$" if name[1:] else name
        for first, names in (("α", _GREEK), ("Α", _CAPITALS))
        for place, name in enumerate(names.split())
    }
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)

_SYMBOLS = {
    "n": "N",
    "w": "w",
    "theta": r"\theta",
    # A scalar parameter's symbol is the $...$ part of its axis label, if the label has one.
    **{name: row.symbol.split("$")[1] for name, row in SCALARS.items() if "$" in row.symbol},
    "time": "t",
    "edge": "L",
    "theta_c": r"\theta_c",
    "t1": "t_1",
    "t2": "t_2",
    "t_opt": r"t_\mathrm{opt}",
    "right_t_opt": r"t_\mathrm{opt}^\mathrm{right}",
    "onset": r"\min_t \theta_c",
    "final": r"\theta_c(\infty)",
    "top eigenvalue": r"\lambda_\mathrm{top}",
    "top singular value": r"\sigma_\mathrm{top}",
    "overlap": r"(u \cdot v)^2",
    "chi2/dof": r"\chi^2/\mathrm{dof}",
    "N = inf": r"N = \infty",
}
_ASSIGNED = re.compile(rf"\b({'|'.join(_SYMBOLS)})(?= = )")


def text(words: str) -> str:
    """Returns the words escaped, so that LaTeX prints them literally."""
    words = re.sub("-(?=-)", "-\0", " ".join(words.replace("\0", "").splitlines()))
    return "".join(map(_character, unicodedata.normalize("NFC", words))).replace("\0", "{}")


def _character(character: str) -> str:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    tag = unicodedata.decomposition(character).partition(" ")[0]
    plain = unicodedata.normalize("NFKD", character)
    base, marks = plain[0], plain[1:]
    if tag in ("<super>", "<sub>"):
        return rf"\text{tag[1:-1]}script{{{text(plain)}}}"
    if marks and all(mark in _ACCENTS for mark in marks):
        accent = f"\\{_ACCENTS[marks[0]]}" * base.isascii()  # a Greek letter loses its accent
        return f"{accent}{{{_character(base)}}}"
    # The default fonts lack this character. Print its plain Unicode equivalent, or its code point.
    return text(plain) if tag.startswith("<") else f"{{[}}U+{ord(character):04X}]"


def with_math(words: str) -> str:
    """Returns the words escaped, except for math between unescaped dollar signs."""
    parts = re.split(r"(?<!\\)\$", words)
    return "".join(
        f"${part}$" if k % 2 else text(part.replace(r"\$", "$")) for k, part in enumerate(parts)
    )


def heading(name: str) -> str:
    """Returns a column's header as LaTeX: the symbol for `name`, or else the name in words."""
    return f"${_SYMBOLS[name]}$" if name in _SYMBOLS else text(name.replace("_", " "))


def caption(title: str) -> str:
    """Returns a table's title as LaTeX. In text like "theta = 6", the name becomes its symbol."""
    parts = _ASSIGNED.split(title)
    return "".join(f"${_SYMBOLS[part]}$" if k % 2 else text(part) for k, part in enumerate(parts))
