/* Puts one mapped file, with its debug files, into the build-id cache. */
#pragma once

#include "recorder/binaries/keeper_state.h"
#include "symbols/files/cache_writer.h"
#include "tasks/maps.h"

/** Of two files of one build, the one with more symbols stays. */
struct reel_error *reel_cache_binary(struct reel_keeper *keeper, struct reel_cache_writer *writer,
				     const struct reel_meta *meta, const struct reel_image *image);
