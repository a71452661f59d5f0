"""Critical values that hold at every look, so that a user may watch and stop at any time.

This is the asymptotic confidence sequence of Waudby-Smith et al. (arXiv 2103.06476), on a clock
that runs to infinity as the sample nears the whole population.
"""

import math


def normal_bound(done: int, population: int, confidence: float) -> float:
    """How many standard errors wide a bar must be. Requires 0 < done < population."""
    log_risk = -math.log(1 - confidence)
    tightest_at = max(20, population / 20)
    rate = (2 * log_risk + math.log(1 + 2 * log_risk)) / tightest_at
    time = rate * done * population / (population - done)
    return math.sqrt(2 * (time + 1) / time * (math.log(time + 1) / 2 + log_risk))


def to_student(z: float, freedom: int) -> float:
    """Student's t with the same tail as z, by a closed form that errs a little wide."""
    return math.sqrt(freedom * math.expm1(min(z * z / (freedom - 0.5), 80)))
