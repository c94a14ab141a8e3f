"""What is observed of the weights A: the eigenvalues of A + Aᵀ, or the singular values of A."""

from dataclasses import dataclass

from theory.errors import InputError
from theory.setup.embedding import Bipartite, BipartiteColumns, Embedding, Symmetric


@dataclass(frozen=True)
class Observable:
    name: str
    noun: str  # what one value of the spectrum is called
    vector_noun: str  # what the vector of such a value is called
    overlap_noun: str  # what that vector's overlap with the teacher is called
    is_signed: bool  # whether the values have both signs, with a bulk symmetric about 0
    embedding: Embedding  # the symmetric matrix for which the Dyson equation is solved
    right_name: str = ""  # the name of the observable for the right singular vectors, if any
    prefix: str = ""  # the prefix of result names, which is "right_" for right singular vectors

    @property
    def right(self) -> "Observable":
        if not self.right_name:
            raise InputError("only the singular observable has right vectors beside its left ones")
        return observable_named(self.right_name)

    @property
    def overlaps(self) -> dict[str, str]:
        """Maps the name of each overlap's column in a table to its label.

        Singular values have two overlaps with the teacher, for the left and the right vectors.
        """
        sides = (self, self.right) if self.right_name else (self,)
        return {f"{side.prefix}overlap": side.overlap_noun for side in sides}

    def reworded(self, text: str) -> str:
        """Returns `text` with this observable's words for eigenvalue, eigenvector and overlap."""
        text = text.replace("eigenvalue", self.noun).replace("eigenvector", self.vector_noun)
        return text.replace("overlap", self.overlap_noun)


_RIGHT = Observable(
    "singular, right",
    "singular value",
    "right singular vector",
    "right overlap",
    is_signed=False,
    embedding=BipartiteColumns(),
    prefix="right_",
)
OBSERVABLES = {
    each.name: each
    for each in (
        Observable(
            "symmetric",
            "eigenvalue",
            "eigenvector",
            "overlap",
            is_signed=True,
            embedding=Symmetric(),
        ),
        Observable(
            "singular",
            "singular value",
            "left singular vector",
            "left overlap",
            is_signed=False,
            embedding=Bipartite(),
            right_name=_RIGHT.name,
        ),
    )
}


def observable_named(name: object) -> Observable:
    known = {**OBSERVABLES, _RIGHT.name: _RIGHT}
    if not isinstance(name, str) or name not in known:
        raise InputError(f"observable is {name!r}, but must be {' or '.join(OBSERVABLES)}")
    return known[name]
