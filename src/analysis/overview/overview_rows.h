/* Adds rows to an overview. This is the page's hot loop. */
#pragma once

#include "analysis/overview/overview_state.h"

/** The context is a struct reel_overview. */
reel_row_batch_fn reel_overview_take;
