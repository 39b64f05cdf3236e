/* A pass over a pipe that is still arriving: it is scanned and ordered in instalments. */
#pragma once

#include "order/pass.h"

struct reel_error *reel_run_stream(struct reel_run *run);
