"""NAF: the class that ties its options, spec and learners together."""

from zoo.algorithms.base import Deterministic, shipped
from zoo.settings.algorithm_options import NAFOptions
from zoo.specs import naf


class NAF(Deterministic[NAFOptions]):
    title = "Normalised advantage functions"
    options_type = NAFOptions
    spec = naf
    learners = shipped("naf:NAF")
    search = Deterministic.search | {"gradient_steps": [1, 2, 5]}
