/* From a mapping to the object that names its addresses. */
#pragma once

#include "symbols/object.h"

/** Loads the object on first use. Any thread may call it. NULL when memory runs out. */
struct reel_object *reel_symbols_object(struct reel_symbols *symbols, const struct reel_sighting *sighting);
