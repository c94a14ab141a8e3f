"""Models with every kind of corner, for the tests of all methods."""

from theory import Model, Spectrum

ONE_BLOCK = Spectrum.two_block(alpha=1)
MODELS = {
    "paper": Model(),
    "alpha 0": Model(Spectrum.two_block(alpha=0)),
    "alpha 1": Model(ONE_BLOCK),
    "isotropic": Model(Spectrum.two_block(lambda_minus=1)),
    "null modes": Model(gamma=0.4),
    "no noise": Model(noise=0),
    "no initialisation": Model(gamma=0.3, init_scale=0),
    "spike alone": Model(noise=0, init_scale=0),
    "teacher in one block": Model(teacher=[0, 1]),
    "teacher in the null block": Model(gamma=0.5, teacher=[0, 0, 1]),
    "random teacher": Model(Spectrum.blocks([2, 0.5, 0.01], [0.2, 0.3, 0.5]), 3, "random"),
    "power law": Model(Spectrum.power_law(1.5, 0.03), gamma=0.7),
    "gaussian": Model(Spectrum.gaussian(), gamma=0.8),
    "weight decay": Model(gamma=0.5, weight_decay=0.05),
}
