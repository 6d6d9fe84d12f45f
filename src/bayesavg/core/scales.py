"""Words for the strength of a Bayes factor."""

import math

SCALES: dict[str, dict[float, str]] = {
    # Jeffreys (1961) steps by half a power of ten; Kass and Raftery (1995) round 2 log B.
    "jeffreys": {100: "decisive", 10**1.5: "very strong", 10: "strong", 10**0.5: "substantial"},
    "kass-raftery": {150: "very strong", 20: "strong", 3: "positive"},
}


def evidence_label(log_bayes_factor: float, scale: str = "jeffreys") -> str:
    """A grade and a direction, such as "strong against"."""
    for bound, grade in SCALES[scale].items():
        if abs(log_bayes_factor) >= math.log(bound):
            return f"{grade} {'for' if log_bayes_factor > 0 else 'against'}"
    return "inconclusive"
