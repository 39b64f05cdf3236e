/* Shell patterns over bytes, whatever the locale: * ? [a-z] [!a-z], and \ before a character that stands for itself. */
#pragma once

#include "base/cursor.h"

bool reel_glob_matches(struct reel_bytes pattern, struct reel_bytes text);
