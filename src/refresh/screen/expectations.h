#include "refresh/filter/expectations.h" /* RENAMED */
