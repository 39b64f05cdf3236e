/* info for programs. docs/reading.md lists the keys. */
#include "format/coverage.h"
#include "format/features.h"
#include "text/header_text.h"
#include "text/info.h"
#include "text/record_text.h"

static void put_null(struct reel_json *json, const char *key)
{
	reel_json_string(json, key, NULL);
}

/** Takes what `text` holds as the value, and empties it. */
static void put_built(struct reel_json *json, const char *key, struct reel_buffer *text)
{
	reel_json_string(json, key, reel_buffer_string(text));
	json->out->failed |= text->failed;
	text->size = 0;
}

static void put_tally(struct reel_json *json, const struct reel_tally *tally)
{
	reel_json_u64(json, "samples", tally->samples);
	reel_json_u64(json, "first_time_ns", tally->first_time);
	reel_json_u64(json, "last_time_ns", tally->last_time);
}

static void put_wall(struct reel_json *json, const char *key, const struct reel_recording *recording, uint64_t time)
{
	uint64_t wall = 0;
	bool is_known = reel_info_wall_time(recording, time, &wall);
	reel_json_string(json, key, is_known ? reel_format_wall(wall).text : NULL);
}

static void put_events(struct reel_json *json, const struct reel_recording *recording, const struct reel_totals *totals)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_json_open(json, "events", '[');
	REEL_EACH(event, &recording->kinds) {
		const struct reel_attr *attr = &(*event)->attr;
		const struct reel_tally *tally = &totals->events.items[(*event)->kind];
		reel_json_open(json, NULL, '{');
		reel_json_string(json, "name", (*event)->name);
		put_tally(json, tally);
		reel_json_u64(json, "period", tally->period);
		reel_json_u64(json, "type", attr->type);
		reel_json_u64(json, "config", attr->config);
		reel_json_u64(json, reel_attr_has(attr, REEL_ATTR_FREQ) ? "sample_freq" : "sample_period",
			      attr->sample_period);
		reel_sample_type_print(attr->sample_type, &text);
		put_built(json, "sample_type", &text);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void put_cpus(struct reel_json *json, const struct reel_totals *totals)
{
	reel_json_open(json, "cpus", '[');
	REEL_EACH(cpu, &totals->cpus) {
		if (!cpu->tally.samples && !cpu->lost && !cpu->throttles)
			continue;
		reel_json_open(json, NULL, '{');
		reel_json_u64(json, "cpu", cpu - totals->cpus.items);
		put_tally(json, &cpu->tally);
		reel_json_u64(json, "lost", cpu->lost);
		reel_json_u64(json, "throttles", cpu->throttles);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void put_records(struct reel_json *json, const struct reel_totals *totals)
{
	reel_json_open(json, "records", '{');
	for (uint32_t type = 0; type < REEL_COUNT(totals->records); type++)
		if (totals->records[type] && reel_record_short_name(type))
			reel_json_u64(json, reel_record_short_name(type), totals->records[type]);
	reel_json_close(json, '}');
	reel_json_u64(json, "unknown_records", totals->unknown_records);
	reel_json_u64(json, "orphan_records", totals->orphan_records);
}

static void put_facts(struct reel_json *json, const char *key, const struct reel_summary *summary, bool are_marks)
{
	reel_json_open(json, key, '[');
	REEL_EACH(stored, &summary->facts)
		if ((stored->fact.kind == REEL_FACT_MARK) == are_marks)
			reel_fact_json(&stored->fact, json, NULL);
	reel_json_close(json, ']');
}

static void put_coverage(struct reel_json *json, const struct reel_meta *meta)
{
	REEL_LOCAL(reel_coverage) coverage = { 0 };
	if (!reel_coverage_decode(meta, &coverage)) {
		put_null(json, "coverage");
		return;
	}
	REEL_LOCAL(reel_buffer) id = { 0 };
	for (size_t i = 0; i < sizeof coverage.recorder.bytes; i++)
		reel_buffer_hex(&id, coverage.recorder.bytes[i], 2, '0');
	uint64_t lost = 0;
	REEL_EACH(loss, &coverage.losses)
		lost += loss->count;
	reel_json_open(json, "coverage", '{');
	put_built(json, "recorder", &id);
	reel_json_u64(json, "start_ns", coverage.range.start);
	reel_json_u64(json, "end_ns", coverage.range.end);
	reel_json_u64(json, "window_ns", coverage.window);
	reel_json_bool(json, "shortened", coverage.flags & REEL_COVERAGE_SHORTENED);
	reel_json_bool(json, "filtered", coverage.flags & REEL_COVERAGE_FILTERED);
	reel_json_bool(json, "gaps", coverage.flags & REEL_COVERAGE_GAPS);
	reel_json_u64(json, "lost", lost);
	reel_json_close(json, '}');
}

static void put_header(struct reel_json *json, const struct reel_meta *meta)
{
	reel_json_string(json, "hostname", reel_meta_string(meta, REEL_FEATURE_HOSTNAME));
	reel_json_string(json, "os_release", reel_meta_string(meta, REEL_FEATURE_OSRELEASE));
	reel_json_string(json, "arch", reel_meta_string(meta, REEL_FEATURE_ARCH));
	reel_json_string(json, "cpu_model", reel_meta_string(meta, REEL_FEATURE_CPUDESC));
	reel_json_string(json, "version", reel_meta_string(meta, REEL_FEATURE_VERSION));
	uint32_t available, online;
	if (reel_meta_cpus(meta, &available, &online))
		reel_json_u64(json, "cpus_online", online);
	else
		put_null(json, "cpus_online");
	struct reel_clock_reference clock;
	reel_json_string(json, "clock", reel_meta_clock(meta, &clock) ? reel_clock_name(clock.clockid) : NULL);
	REEL_LOCAL(reel_buffer) command = { 0 };
	reel_meta_print_cmdline(meta, &command);
	put_built(json, "command", &command);

	reel_json_open(json, "features", '[');
	for (unsigned id = 0; id < REEL_FEATURE_END; id++)
		if (meta->features[id].data && reel_feature_name(id))
			reel_json_string(json, NULL, reel_feature_name(id));
	reel_json_close(json, ']');
	reel_json_open(json, "unknown_features", '[');
	for (unsigned id = 0; id < REEL_FEATURE_END; id++)
		if (meta->features[id].data && !reel_feature_name(id))
			reel_json_u64(json, NULL, id);
	reel_json_close(json, ']');
}

static void put_damage(struct reel_json *json, const struct reel_input *input)
{
	reel_json_bool(json, "unfinished", input->is_unfinished);
	reel_json_u64(json, "damage_count", input->damage_count);
	reel_json_u64(json, "damaged_bytes", input->damaged_bytes);
	reel_json_open(json, "damage", '[');
	REEL_EACH(damage, &input->damage) {
		reel_json_open(json, NULL, '{');
		reel_json_string(json, "file", damage->file);
		reel_json_u64(json, "offset", damage->offset);
		reel_json_u64(json, "size", damage->size);
		reel_json_string(json, "reason", damage->reason);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void put_input(struct reel_json *json, const struct reel_input *input)
{
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "path", input->path);
	reel_json_string(json, "form", reel_info_form(input));
	reel_json_u64(json, "size", input->stored_size);
	reel_json_bool(json, "compressed", input->is_compressed);
	reel_json_bool(json, "indexed", input->has_index);
	reel_json_bool(json, "big_endian", input->meta->swap != REEL_HOST_BIG_ENDIAN);
	put_damage(json, input);
	put_header(json, input->meta);
	put_coverage(json, input->meta);
	reel_json_close(json, '}');
}

void reel_info_json(const struct reel_recording *recording, const struct reel_summary *summary, struct reel_buffer *out)
{
	const struct reel_totals *totals = &summary->totals;
	struct reel_json json = { .out = out };
	reel_json_open(&json, NULL, '{');
	put_tally(&json, &totals->all);
	put_wall(&json, "first_time_wall", recording, totals->all.first_time);
	put_wall(&json, "last_time_wall", recording, totals->all.last_time);
	reel_json_u64(&json, "lost", summary->lost);
	reel_json_u64(&json, "throttles", totals->records[REEL_RECORD_THROTTLE]);
	reel_json_bool(&json, "complete", reel_recording_is_complete(recording));
	reel_json_bool(&json, "selected", summary->is_selected);
	put_events(&json, recording, totals);
	put_facts(&json, "triggers", summary, false);
	put_facts(&json, "marks", summary, true);
	put_records(&json, totals);
	reel_json_open(&json, "inputs", '[');
	REEL_EACH(part, &recording->parts)
		put_input(&json, part->input);
	reel_json_close(&json, ']');
	put_cpus(&json, totals);
	reel_json_close(&json, '}');
	reel_buffer_char(out, '\n');
}
