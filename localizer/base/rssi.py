"""Received signal strength as a range, by the log-distance path loss model.

    rssi = RSSI_AT_1_M_DBM - 10 * PATH_LOSS_EXPONENT * log10(range)

The two constants are those of an uncalibrated Bluetooth receiver, as ESPresense ships it. They
need not fit the site: the conversion loses nothing, and the engine learns the real values.
"""

from typing import TypeVar

from localizer.base.arrays import Floats

RSSI_AT_1_M_DBM = -59.0
PATH_LOSS_EXPONENT = 2.7
MIN_RSSI_DBM = -150.0  # below what any receiver can hear
MAX_RSSI_DBM = 0.0  # not itself a reading: radios report 0 or 127 when they have none

Values = TypeVar("Values", float, Floats)


def range_from_rssi(rssi: Values) -> Values:
    return 10.0 ** ((RSSI_AT_1_M_DBM - rssi) / (10.0 * PATH_LOSS_EXPONENT))
