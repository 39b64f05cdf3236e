/* For the slicer: compares address spaces, which may come from different timelines. */
#pragma once

#include "tasks/maps.h"

/** Whether every address of `mapping` resolves in `maps` as it does there. */
bool reel_maps_show(const struct reel_maps *maps, const struct reel_mapping *mapping);
/** Whether `maps` has an address that `other` leaves unmapped. */
bool reel_maps_exceed(const struct reel_maps *maps, const struct reel_maps *other);
