#include "refresh/redact.h" /* RENAMED */
