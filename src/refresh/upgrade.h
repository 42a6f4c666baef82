#include "refresh/refresh.h" /* RENAMED */
