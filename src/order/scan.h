/* Scanning a pipe in instalments. A whole recording is scanned by reel_recording_scan. */
#pragma once

#include "order/stretch.h"

/** Scans what the lone part's feed has brought since the last call. */
struct reel_error *reel_scan_arrivals(struct reel_recording *recording);
