"""`Model`, whose methods give the theory's predictions."""

from theory.model.described import decoupled_directions as decoupled_directions
from theory.model.described import with_setup as with_setup
from theory.model.limit import checked_theta as checked_theta
from theory.model.sized import Model as Model
from theory.model.sized import realized_prediction as realized_prediction
from theory.model.sized import with_unknowns as with_unknowns
