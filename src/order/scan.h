/* The two other ways to scan, beside reel_recording_scan. */
#pragma once

#include "order/early_pass.h"

/** Scans all of a recording that suits the pass, and hands it the samples on the way. */
struct reel_error *reel_scan_with_pass(struct reel_recording *recording, struct reel_early_pass *early);
/** Scans what the lone part's feed has brought since the last call. */
struct reel_error *reel_scan_arrivals(struct reel_recording *recording);
