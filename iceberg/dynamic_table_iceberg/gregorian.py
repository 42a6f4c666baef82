"""Python's dates end at the year 9999. The calendar repeats, so others are shifted into range."""

from datetime import date

EPOCH = date(1970, 1, 1)
YEARS_IN_CYCLE = 400
DAYS_IN_CYCLE = 146_097
MICROSECONDS_IN_DAY = 86_400_000_000
