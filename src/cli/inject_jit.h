/*
 * inject --jit. Each generated function that a sample or its stack hits becomes an ELF file, and a map of that file
 * goes just before the sample, unless an earlier one still holds. So the output names the code as perfreel names the
 * input.
 */
#pragma once

#include "cli/reading.h"

struct reel_jit_injector;

/** The files go into the folder of `output`. Borrows the reading, which must be open. */
struct reel_error *reel_jit_injector_new(const struct reel_reading *reading, const char *output,
					 struct reel_jit_injector **injector);
void reel_jit_injector_free(struct reel_jit_injector *injector);
/** For a pass in time order over all records of one input. */
struct reel_stage reel_jit_injector_stage(struct reel_jit_injector *injector);
void reel_jit_injector_summarize(const struct reel_jit_injector *injector);
