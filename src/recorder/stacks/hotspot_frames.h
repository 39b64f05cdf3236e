/*
 * The frames of the code that a HotSpot JVM generates on x86-64. Unless it runs with -XX:+PreserveFramePointer,
 * compiled Java keeps no frame pointer, but the header of each piece of code in the JVM's memory has the size of its
 * frame. The JVM exports a table that says where its structs keep such things. All that is read from it is untrusted.
 */
#pragma once

#include "symbols/cfi.h"

struct reel_hotspot;

/** `bias` leads from the addresses of libjvm.so to those in the process. NULL if its frame pointers have to do. */
struct reel_hotspot *reel_hotspot_new(uint32_t pid, const struct reel_elf *libjvm, uint64_t bias);
void reel_hotspot_free(struct reel_hotspot *jvm);
/** For an address in generated code. The step's rule lasts until the next call. */
struct reel_unwind_step reel_hotspot_step(struct reel_hotspot *jvm, uint64_t address, bool is_exact, uint64_t now);
