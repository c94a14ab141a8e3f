"""What is observed of A: the eigenvalues of its symmetric part, or its singular values."""

from dataclasses import dataclass

from theory.errors import InputError
from theory.setup.embedding import Bipartite, Embedding, Symmetric


@dataclass(frozen=True)
class Observable:
    name: str
    noun: str  # for one value of its spectrum
    vector_noun: str  # for the vector that belongs to such a value
    overlap_noun: str  # for that vector's overlap with the teacher
    two_sided: bool  # the bulk is even about 0; otherwise nothing lies below 0
    follows_edge_law: bool  # whether its top does, which predictions at finite N need
    embedding: Embedding  # the symmetric matrix for which the Dyson equation is solved

    def reworded(self, text: str) -> str:
        """Returns the text with this observable's words for eigenvalue, eigenvector and overlap."""
        text = text.replace("eigenvalue", self.noun).replace("eigenvector", self.vector_noun)
        return text.replace("overlap", self.overlap_noun)

    def require_edge_law(self) -> None:
        if not self.follows_edge_law:
            raise InputError(
                f"the top {self.noun} does not follow the edge law, so finite-N predictions, "
                "w and scaling need the symmetric observable"
            )


OBSERVABLES = {
    each.name: each
    for each in (
        Observable(
            "symmetric",
            "eigenvalue",
            "eigenvector",
            "overlap",
            two_sided=True,
            follows_edge_law=True,
            embedding=Symmetric(),
        ),
        Observable(
            "singular",
            "singular value",
            "left singular vector",
            "left overlap",
            two_sided=False,
            follows_edge_law=False,
            embedding=Bipartite(),
        ),
    )
}


def observable_named(name: object) -> Observable:
    if not isinstance(name, str) or name not in OBSERVABLES:
        raise InputError(f"observable is {name!r}, but must be {' or '.join(OBSERVABLES)}")
    return OBSERVABLES[name]
