/* Names for the kernel and its modules: from a kallsyms list of the recorded kernel, or from vmlinux and .ko files. */
#pragma once

#include "symbols/object.h"

/** Fills in a new object. False when memory runs out. */
bool reel_kernel_load(struct reel_symbols *symbols, struct reel_object *object, const struct reel_sighting *sighting);
