"""A sequential sign test on pairs of trials. Its error rate holds however often one looks.

Where two equal policies differ in a pair, each is as likely to be the one that succeeded. The
evidence against that is the likelihood ratio, averaged over all other chances. It is then a
martingale, so by Ville's inequality it ever reaches 1/ERROR_RATE with a chance of ERROR_RATE.
"""

import bisect
import math

ERROR_RATE = 0.05
LEAST_DIFFERENCE = 0.1
"""The difference in success rate that an estimate of trials assumes, where less has been seen."""
_MOST_PAIRS = 10**6


def p_value(wins: float, losses: float, tests: int = 1) -> float:
    """Returns an always-valid p-value, with Bonferroni's correction for `tests` comparisons."""
    log_beta = math.lgamma(wins + 1) + math.lgamma(losses + 1) - math.lgamma(wins + losses + 2)
    log_evidence = (wins + losses) * math.log(2) + log_beta
    return min(1.0, tests * math.exp(-log_evidence))


def more_pairs(wins: int, losses: int, pairs: int, tests: int = 1) -> int:
    """Estimates how many more pairs would tell, if they go as these did."""
    wins, losses = max(wins, losses), min(wins, losses)
    difference = max((wins - losses) / (pairs + 1), LEAST_DIFFERENCE)
    untied = max((wins + losses + 1) / (pairs + 2), difference)
    win_rate, loss_rate = (untied + difference) / 2, (untied - difference) / 2

    def tells(more: int) -> bool:
        return p_value(wins + more * win_rate, losses + more * loss_rate, tests) <= ERROR_RATE

    return bisect.bisect_left(range(_MOST_PAIRS), True, key=tells)
