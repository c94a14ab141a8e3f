"""What the implicit method can do. Its times are independent draws."""

from collections.abc import Sequence

from mcflow.methods.base import Cost, Method
from mcflow.methods.implicit.samplers import sampler_for
from theory import InputError
from theory.results.case import Case
from theory.results.variables import Values


class Implicit(Method):
    name = "implicit"
    has_matrices = False
    precisions = ("double",)

    def require_supported(self, case: Case) -> None:
        super().require_supported(case)
        if case.model.rank > 1:
            raise InputError("the implicit method takes one direction; use dense or lanczos")
        if not case.model.law.rotation_invariant:
            raise InputError(
                "the implicit method needs noise that is invariant under rotations, which "
                f"{case.model.noise_law} is not; use dense or lanczos"
            )

    def threads_share_a_draw(self, case: Case) -> bool:
        return sampler_for(case).shares_a_draw

    def require_room_for_theta(self, name: str, stored: int) -> None:
        if stored == 1:
            raise InputError(
                f"the store has one {name}, and the implicit method drew its noise only where that "
                f"one needed it, so no other {name} can share those draws; name a new store"
            )

    def probes(self, cases: Sequence[Case]) -> dict[str, str]:
        return {sampler.probe_name: sampler.probe for sampler in map(sampler_for, cases)}

    def memory(self, case: Case) -> int:
        return sampler_for(case).memory(case)

    def cost(self, case: Case) -> Cost:
        return sampler_for(case).cost(case)

    def solve(self, case: Case, realizations: range, columns: slice, threads: int) -> Values:
        return sampler_for(case).solve(case, realizations, columns, threads)
