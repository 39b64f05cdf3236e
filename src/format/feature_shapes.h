/* Whether a feature has the shape that perf expects. Old perf skips all features after a malformed one; new perf stops.
 */
#pragma once

#include "format/meta.h"

/** True for a feature that is absent, or that we do not know. */
bool reel_feature_is_sound(const struct reel_meta *meta, unsigned feature);
