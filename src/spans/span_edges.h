/* Where the inputs of one recorder begin and end, as spans see it. Zeroed, it has no input. */
#pragma once

#include "format/surroundings.h"
#include "order/recording.h"

/** One side of the inputs. */
struct reel_span_edge {
	uint64_t time;		       // How far their own records reach.
	const struct reel_part *part;  // Borrowed; the cut that reaches there, or NULL if that input is no cut.
	struct reel_bytes records;     // Borrowed; of that cut's surroundings on this side.
	struct reel_lost_stretch loss; // Likewise.
};

struct reel_span_edges {
	uint64_t begin, end; // Of the whole recording; 0 if not known.
	bool has_input, has_switch_records;
	struct reel_span_edge first, last;
};

/** The stretch that an input states that it covers, on the recording's clock; or a zeroed range. */
struct reel_range reel_part_stated_range(const struct reel_part *part);
/** The part is scanned, unless it is a stream or has an index. */
void reel_span_edges_add(struct reel_span_edges *edges, const struct reel_part *part);
/** What is left of `range` within the cuts. */
struct reel_range reel_span_edges_narrow(const struct reel_span_edges *edges, struct reel_range range);
/** Takes the first record off a side's surroundings, with its time on the recording's clock. */
bool reel_span_edge_next(struct reel_span_edge *side, struct reel_record *record);
