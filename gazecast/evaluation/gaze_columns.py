"""The columns of each protocol's table. The first is the headline."""

from gazecast.core.results import Column

GAIN = Column(
    "info_gain_bits",
    "bits over prior",
    ".2f",
    meaning="Information gain. Each bit makes the true gaze twice as probable as the usual map does.",
    better="higher",
)
AUC = Column(
    "auc",
    "AUC",
    ".3f",
    meaning="The share of the frame that the map ranks below the gazed place. Chance is 0.5.",
    better="higher",
)
NSS = Column(
    "nss",
    "NSS",
    ".2f",
    meaning="The map at the gaze, in standard deviations above its mean.",
    better="higher",
    in_terminal=False,
)
_ANGLE = Column(
    "aae_deg",
    "error, degrees",
    ".2f",
    meaning="The mean angle from the predicted point to the gaze (AAE).",
    better="lower",
)

DEFAULT = (
    GAIN,
    AUC,
    Column(
        "sauc",
        "shuffled AUC",
        ".3f",
        meaning="AUC against the gaze on other frames. Any fixed map gets 0.5.",
        better="higher",
        in_terminal=False,
    ),
    NSS,
    _ANGLE,
    Column(
        "error_pct_diagonal",
        "error, % of diagonal",
        ".1f",
        meaning="The mean distance from the predicted point to the gaze.",
        better="lower",
    ),
    Column(
        "aupr",
        "AUPR",
        ".3f",
        meaning="One over the number of cells, of 4,096, that rank at least as high as the gazed one.",
        better="higher",
        in_terminal=False,
    ),
    Column(
        "region_area",
        "90% region",
        ".1%",
        meaning="The least share of the frame to which the map gives a probability of 90%.",
        better="lower",
    ),
    Column(
        "region_coverage", "gaze inside", ".1%", meaning="How often gaze was in that region. It should be near 90%."
    ),
)
DFG = (AUC, _ANGLE, NSS._replace(in_terminal=True), GAIN)
GLC = (
    Column(
        "f1",
        "F1",
        ".3f",
        meaning="The harmonic mean of the next two, at the best of GLC's thresholds.",
        better="higher",
    ),
    Column(
        "precision",
        "precision",
        ".3f",
        meaning="The share of the cells above the threshold that lie around the gaze.",
        better="higher",
    ),
    Column(
        "recall",
        "recall",
        ".3f",
        meaning="The share of the cells around the gaze that pass the threshold.",
        better="higher",
    ),
    Column(
        "f1_any_threshold",
        "F1, any threshold",
        ".3f",
        meaning="The same F1, at the best of all thresholds.",
        better="higher",
    ),
    GAIN,
)
