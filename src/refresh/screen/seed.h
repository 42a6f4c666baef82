#include "refresh/filter/backfill.h" /* RENAMED */
