#include "order/totals.h"

#include "format/task_records.h"

uint64_t reel_totals_lost(const struct reel_totals *totals)
{
	return REEL_MAX(totals->lost_records, totals->lost_samples);
}

bool reel_totals_start(struct reel_totals *totals, size_t event_count)
{
	struct reel_totals empty = { .events = totals->events, .cpus = totals->cpus };
	*totals = empty;
	totals->cpus.count = 0;
	if (!reel_vec_resize(&totals->events, event_count))
		return false;
	REEL_EACH(tally, &totals->events)
		*tally = REEL_EMPTY_TALLY;
	return true;
}

/* NULL when memory runs out. */
static struct reel_cpu_tally *tally_of_cpu(struct reel_totals *totals, uint32_t cpu)
{
	if (!reel_vec_reserve(&totals->cpus, cpu + 1))
		return NULL;
	while (totals->cpus.count <= cpu)
		totals->cpus.items[totals->cpus.count++] = (struct reel_cpu_tally){ .tally = REEL_EMPTY_TALLY };
	return &totals->cpus.items[cpu];
}

static void tally_sample(struct reel_tally *tally, const struct reel_record *record)
{
	if (record->key.time && record->key.time < REEL_FAKE_TIME) {
		reel_tally_add(tally, record->key.time, reel_sample_period(record));
		return;
	}
	tally->samples++;
	tally->period += reel_sample_period(record);
}

bool reel_totals_count(struct reel_totals *totals, const struct reel_record *record)
{
	struct reel_cpu_tally ignored = { 0 }, *cpu = &ignored;
	if (!reel_record_type_name(record->type)) {
		totals->unknown_records++;
		return true;
	}
	if (record->type == REEL_RECORD_SAMPLE || record->type == REEL_RECORD_LOST ||
	    record->type == REEL_RECORD_THROTTLE) {
		uint32_t number = reel_record_origin(record).cpu;
		if (number < REEL_MAX_CPUS && !(cpu = tally_of_cpu(totals, number)))
			return false;
	}
	totals->records[record->type] += record->type != REEL_RECORD_SAMPLE; // Samples are summed from the events.
	if (record->type == REEL_RECORD_SAMPLE) {
		tally_sample(&totals->events.items[record->event->index], record);
		tally_sample(&cpu->tally, record);
	} else if (record->type == REEL_RECORD_LOST) {
		totals->lost_records = reel_add_saturating(totals->lost_records, reel_lost_count(record));
		cpu->lost = reel_add_saturating(cpu->lost, reel_lost_count(record));
	} else if (record->type == REEL_RECORD_LOST_SAMPLES && !(reel_record_misc(record) & REEL_MISC_LOST_BY_FILTER)) {
		totals->lost_samples = reel_add_saturating(totals->lost_samples, reel_lost_count(record));
	} else if (record->type == REEL_RECORD_THROTTLE) {
		cpu->throttles++;
	}
	return true;
}

bool reel_totals_merge(struct reel_totals *finished, const struct reel_totals *counted)
{
	if (!reel_vec_resize(&finished->cpus, REEL_MAX(finished->cpus.count, counted->cpus.count)) ||
	    !reel_vec_resize(&finished->events, REEL_MAX(finished->events.count, counted->events.count)))
		return false;
	for (size_t i = 0; i < counted->events.count; i++) {
		reel_tally_merge(&finished->events.items[i], &counted->events.items[i]);
		reel_tally_merge(&finished->all, &counted->events.items[i]);
	}
	for (size_t i = 0; i < counted->cpus.count; i++) {
		struct reel_cpu_tally *cpu = &finished->cpus.items[i];
		reel_tally_merge(&cpu->tally, &counted->cpus.items[i].tally);
		cpu->lost = reel_add_saturating(cpu->lost, counted->cpus.items[i].lost);
		cpu->throttles += counted->cpus.items[i].throttles;
	}
	for (size_t type = 0; type < REEL_RECORD_USER_END; type++)
		finished->records[type] += counted->records[type];
	finished->records[REEL_RECORD_SAMPLE] = finished->all.samples;
	finished->unknown_records += counted->unknown_records;
	finished->orphan_records += counted->orphan_records;
	finished->lost_records = reel_add_saturating(finished->lost_records, counted->lost_records);
	finished->lost_samples = reel_add_saturating(finished->lost_samples, counted->lost_samples);
	return true;
}

void reel_totals_release(struct reel_totals *totals)
{
	reel_vec_release(&totals->events);
	reel_vec_release(&totals->cpus);
	*totals = (struct reel_totals){ 0 };
}
