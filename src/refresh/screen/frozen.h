#include "refresh/filter/frozen.h" /* RENAMED */
