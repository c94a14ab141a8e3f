"""Ways to get from realizations to eigenpairs, behind the interface of `base.Method`.

Importing this loads no kernel: each method imports its solver when it first solves.
"""

from mcflow.methods.base import Method
from mcflow.methods.dense.method import Dense
from mcflow.methods.implicit.method import Implicit
from mcflow.methods.lanczos.method import Lanczos

METHODS: dict[str, Method] = {method.name: method for method in (Dense(), Lanczos(), Implicit())}
