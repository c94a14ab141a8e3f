"""The measured and predicted eigenvalue and overlap of each direction of the teacher.

The theory decides which eigenvectors belong to each direction, so that noise cannot bias the
choice. The coupling of two outliers is the noise's matrix element between their eigenvectors. w is
the scaled distance above the BBP threshold. Arrays are over (direction, theta or w, time).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from theory.analysis.predicted import Predicted
from theory.errors import Floats
from theory.finite.prediction import Prediction
from theory.results.selection import CaseResults
from theory.results.shelf import computed
from theory.results.tally import blocks, pooled
from theory.results.tiles import Region

_APART = 6.0  # outliers whose gap is this multiple of their coupling swap order in 1 draw of 1000
_NEAR = 1.0  # a direction with |w| below this is near enough to its threshold to affect the edge
_MARGIN = 2.0  # a safety factor on effects of second order in the coupling


class Followed(NamedTuple):
    statistics: dict[str, Floats]  # `top`, `top_error`, `overlap` and `overlap_error`
    prediction: Prediction  # its uncertainties are NaN where no comparison is possible
    # The direction whose prediction is used. For an outlier, this is the direction itself. For all
    # directions at the bulk's edge, it is the edge direction with the highest predicted eigenvalue.
    speaker: NDArray[np.intp]
    first: NDArray[np.intp]  # the index of the first eigenpair that belongs to the direction
    place: NDArray[np.str_]  # "outlier", "mixed", "edge", "not kept" or "coupled"


def follow(case: CaseResults, predicted: Predicted) -> Followed:
    """Returns what was measured and what is predicted for each selected direction."""
    own = predicted.alone
    # The mean square coupling of each pair. It doubles for singular values, which have two vectors.
    coupling = (own.top_spread[:, None] ** 2 + own.top_spread**2) / 4
    coupling = coupling * case.setup.observed.embedding.copies
    first, count, together, stands = _groups(own, coupling)
    leader = np.where(stands, -np.inf, own.top).argmax(axis=0)
    speaker = np.where(stands, np.arange(len(stands))[:, None, None], leader)
    widened = _among_others(case, own, predicted.edge, coupling, together, stands)
    prediction = Prediction(*(np.take_along_axis(v, speaker, axis=0) for v in widened))

    kept = first + np.where(stands, count, 1) <= case.leading
    coupled = np.full(kept.shape, not case.model.directions_decouple)
    unjudged = np.where(coupled | ~kept, np.nan, 0)
    # An overlap at the edge has a prediction only if the teacher has no other direction.
    covered = stands | ~_others(stands).any(axis=1)
    prediction = prediction._replace(
        top_uncertainty=prediction.top_uncertainty + _lift(own, predicted.bare, stands) + unjudged,
        overlap_uncertainty=prediction.overlap_uncertainty + np.where(covered, unjudged, np.nan),
    )
    place = np.select(
        [coupled, ~kept, ~stands, count > 1], ["coupled", "not kept", "edge", "mixed"], "outlier"
    )
    held = case.directions
    found = _statistics(case, first[held], np.where(kept, count, 0)[held], stands[held])
    prediction = Prediction(*(v[held] for v in prediction))
    return Followed(found, prediction, speaker[held], first[held], place[held])


def _others(stands: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Returns a mask of the pairs of different directions, over (direction, direction, 1, 1)."""
    return ~np.eye(len(stands), dtype=bool)[..., None, None]


def _groups(
    own: Prediction, coupling: Floats
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.bool_], NDArray[np.bool_]]:
    """Returns (first, count, together, stands), which say which eigenvectors hold each direction.

    Outliers that lie close together mix, so a direction is spread over `count` eigenvectors, from
    index `first` on. `together` marks the pairs of directions in the same group. `stands` marks the
    directions that are clear of the bulk. All the others form one group at the edge.
    """
    felt = own.w > -_NEAR
    rank = np.argsort(np.argsort(np.where(felt, -own.top, np.inf), axis=0), axis=0)
    gap = np.where(felt[:, None] & felt, np.abs(own.top[:, None] - own.top), np.inf)
    # Like the eigenvalues of a GOE, m close outliers spread by 2√m couplings to either side.
    reach = 1 + 2 * np.sqrt((gap <= _APART * np.sqrt(coupling)).sum(axis=1))
    close = gap <= (reach[:, None] + reach) * np.sqrt(coupling)
    first = np.minimum(np.where(close, rank, len(rank)).min(axis=1), rank)
    last = np.maximum(np.where(close, rank, 0).max(axis=1), rank)
    together, count = (first[:, None] <= rank) & (rank <= last[:, None]), last - first + 1
    clear = (own.w > _NEAR * np.sqrt(count)) & (~together | (own.w > _NEAR)).all(axis=1)
    at_edge = np.where(clear, len(rank), rank).min(axis=0)
    stands = rank < at_edge
    return (
        np.where(stands, first, at_edge),
        np.where(stands, count, np.maximum((felt & ~stands).sum(axis=0), 1)),
        np.where(stands[:, None], together, ~stands),
        stands,
    )


def _among_others(
    case: CaseResults,
    own: Prediction,
    edge: Floats,
    coupling: Floats,
    together: NDArray[np.bool_],
    stands: NDArray[np.bool_],
) -> Prediction:
    """Returns the predictions, with uncertainties widened by the other directions' effects."""
    others = _others(stands)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Outliers repel each other. The repulsion fades as a direction falls below its threshold.
        height, gap = np.maximum(own.w, 0)[:, None] + 1, np.abs(own.top[:, None] - own.top)
        felt = _MARGIN * height / (height - np.minimum(own.w, 0))
        shift = np.nansum(felt * coupling / gap, axis=1, where=~together)
        leak = np.nansum(felt * coupling / gap**2, axis=1, where=~together) * own.overlap
        # Each other direction, however distant, also leaves the noise one dimension fewer.
        taken = np.nansum(felt, axis=1, where=others) / own.edge_modes
        top = np.maximum(own.top, edge)
        shift += taken * (top - np.sqrt(top**2 - edge**2)) / 2
        # Within a group, each outlier's vector also has a small part along the other directions.
        stray = ((own.overlap_spread / own.overlap) ** 2)[:, None] + 1 / case.n
        stray = np.where(together & others & stands[:, None], stray, 0)
    shift += np.sqrt(coupling * stray).sum(axis=1)
    blur = leak + stray.sum(axis=1) * own.overlap + taken * (1 - own.overlap)
    return own._replace(
        top_uncertainty=own.top_uncertainty + shift,
        overlap_uncertainty=own.overlap_uncertainty + blur,
        overlap_spread=np.hypot(own.overlap_spread, leak),
    )


def _lift(own: Prediction, bare: Floats, stands: NDArray[np.bool_]) -> Floats:
    """Returns a bound on how far the weaker directions at the edge raise the bulk's top eigenvalue.

    It sums the rise that each would cause alone. `bare` is that eigenvalue with no teacher.
    """
    lifts = np.where(stands, 0, np.abs(own.top - bare))
    return np.where(stands, 0, lifts.sum(axis=0) - lifts.max(axis=0))


def _statistics(
    case: CaseResults, first: NDArray[np.intp], count: NDArray[np.intp], stands: NDArray[np.bool_]
) -> dict[str, Floats]:
    """Returns each direction's mean eigenvalue and overlap, with their errors.

    If a direction is spread over several eigenvectors, their overlaps are summed. Their eigenvalues
    are averaged with the overlaps as weights, which gives the outlier's position without mixing.
    """
    width = int(np.clip((first + count).max(), 1, case.indices.size))
    index = np.arange(width)[:, None]
    first, count = (np.moveaxis(v, 0, -1)[:, :, None] for v in (first, count))
    stands = np.moveaxis(stands, 0, -1)[:, :, None]

    def read(region: Region, overlaps: Floats) -> Floats:
        cell = region[1:]
        values = computed(case.data["eigenvalues"][*region, :width])
        overlaps = overlaps * ((index >= first[cell]) & (index < (first + count)[cell]))
        total = overlaps.sum(axis=3, keepdims=True)
        weighted = stands[cell] & (total > 0)
        weights = np.where(weighted, overlaps / np.where(weighted, total, 1), index == first[cell])
        top = (weights * values[..., None]).sum(axis=3, keepdims=True)
        return np.where(count[cell] > 0, np.concatenate([top, total], axis=3), np.nan)

    parts = ((region, read(region, block)) for region, block in blocks(case.overlaps, width))
    shape = (*first.shape[:2], 2, first.shape[3])
    mean, error = (part.transpose(2, 3, 0, 1) for part in pooled(parts, shape))
    return {"top": mean[0], "top_error": error[0], "overlap": mean[1], "overlap_error": error[1]}
