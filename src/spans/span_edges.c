#include "spans/span_edges.h"

#include "format/coverage.h"

struct reel_range reel_part_stated_range(const struct reel_part *part)
{
	REEL_LOCAL(reel_coverage) coverage = { 0 };
	if (!reel_coverage_decode(part->input->meta, &coverage) || !coverage.range.start ||
	    coverage.range.end >= REEL_FAKE_TIME)
		return (struct reel_range){ 0 };
	return (struct reel_range){ reel_time_shifted(coverage.range.start, part->shift),
				    reel_time_shifted(coverage.range.end, part->shift) };
}

static struct reel_span_edge edge_of_cut(const struct reel_part *part, uint64_t time, struct reel_bytes records,
					 struct reel_lost_stretch loss)
{
	return (struct reel_span_edge){
		reel_time_shifted(time, part->shift),
		part,
		records,
		{ reel_time_shifted(loss.start, part->shift), reel_time_shifted(loss.end, part->shift) },
	};
}

void reel_span_edges_add(struct reel_span_edges *edges, const struct reel_part *part)
{
	struct reel_range whole = reel_part_stated_range(part), own = whole.end ? whole : REEL_ALL_TIME;
	struct reel_span_edge first = { .time = own.start }, last = { .time = own.end };
	struct reel_surroundings cut;
	if (reel_surroundings_decode(part->input->meta, &cut)) {
		whole = (struct reel_range){ reel_time_shifted(cut.begin, part->shift),
					     reel_time_shifted(cut.end, part->shift) };
		first = edge_of_cut(part, cut.range.start, cut.before, cut.loss_before);
		last = edge_of_cut(part, cut.range.end, cut.after, cut.loss_after);
		edges->has_switch_records |= cut.has_switch_records;
	} else if (!whole.end && part->input->has_index) {
		whole = (struct reel_range){ reel_time_shifted(part->input->index.first_sample_time, part->shift),
					     reel_time_shifted(part->input->index.last_sample_time, part->shift) };
	} else if (!whole.end) {
		whole = (struct reel_range){ part->totals.all.first_time, part->totals.all.last_time };
	}
	if (whole.start && (!edges->begin || whole.start < edges->begin))
		edges->begin = whole.start;
	edges->end = REEL_MAX(edges->end, whole.end);
	edges->has_switch_records |= part->totals.records[REEL_RECORD_SWITCH] > 0;
	if (!edges->has_input || first.time < edges->first.time)
		edges->first = first;
	if (!edges->has_input || last.time > edges->last.time)
		edges->last = last;
	edges->has_input = true;
}

struct reel_range reel_span_edges_narrow(const struct reel_span_edges *edges, struct reel_range range)
{
	if (edges->first.part)
		range.start = REEL_MAX(range.start, edges->first.time);
	if (edges->last.part)
		range.end = REEL_MIN(range.end, edges->last.time);
	range.start = REEL_MIN(range.start, range.end);
	return range;
}

bool reel_span_edge_next(struct reel_span_edge *side, struct reel_record *record)
{
	if (!side->part || !reel_surroundings_next(side->part->input->meta, &side->records, record))
		return false;
	// These records have no place in the input, so their positions only keep them in order.
	record->key = (struct reel_key){ reel_time_shifted(record->key.time, side->part->shift),
					 UINT64_MAX - side->records.size - 1 };
	return true;
}
