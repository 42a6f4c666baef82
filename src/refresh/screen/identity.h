#include "refresh/filter/identity.h" /* RENAMED */
