/* Finds the JIT files of a recorded process: saved with the recording, or where the process wrote them. */
#pragma once

#include "symbols/object.h"

/** Fills in a new object. False when memory runs out. */
bool reel_jit_load(struct reel_symbols *symbols, struct reel_object *object, const struct reel_sighting *sighting);
/** Whether the sighted process has left a perf map. */
bool reel_jit_has_map(const struct reel_symbols *symbols, const struct reel_sighting *sighting);
