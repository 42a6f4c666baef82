#include "history/activity.h" /* RENAMED */
