/* info for people: each input, then the samples, events, CPUs and marks of all of them. */
#include <inttypes.h>

#include "format/coverage.h"
#include "format/features.h"
#include "text/header_text.h"
#include "text/info.h"
#include "text/record_text.h"
#include "text/text.h"

#define KEY_WIDTH 13
#define LINE_WIDTH 100
#define MAX_LISTED 20
#define MAX_NAME_WIDTH 48

struct page {
	const struct reel_recording *recording;
	const struct reel_summary *summary;
	bool is_verbose;
	struct reel_buffer *out;
	size_t line_start;
	bool is_list_open;
};

const char *reel_info_form(const struct reel_input *input)
{
	return input->form == REEL_FORM_PIPE ? "pipe" : input->form == REEL_FORM_DIRECTORY ? "directory" : "file";
}

bool reel_info_wall_time(const struct reel_recording *recording, uint64_t time, uint64_t *wall)
{
	int64_t offset;
	REEL_EACH(part, &recording->parts) {
		if (time && reel_part_wall_offset(part, &offset)) {
			*wall = time + (uint64_t)offset;
			return true;
		}
	}
	return false;
}

/* Lines of a key and a value. All that goes between begin and end is escaped. */

static void begin(struct page *page, const char *key)
{
	page->line_start = page->out->size;
	page->is_list_open = false;
	reel_buffer_printf(page->out, "  %-*s", KEY_WIDTH, key);
}

static void end(struct page *page)
{
	reel_text_escape_from(page->out, page->line_start);
	reel_buffer_char(page->out, '\n');
}

REEL_PRINTF(3, 4) static void line(struct page *page, const char *key, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	begin(page, key);
	reel_buffer_vprintf(page->out, format, arguments);
	end(page);
	va_end(arguments);
}

/** Adds to a list with commas, which goes on below when the line is full. */
REEL_PRINTF(2, 3) static void item(struct page *page, const char *format, ...)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	if (page->is_list_open && page->out->size - page->line_start + text.size > LINE_WIDTH) {
		reel_buffer_char(page->out, ',');
		end(page);
		begin(page, "");
	}
	reel_buffer_printf(page->out, "%s%s", page->is_list_open ? ", " : "", reel_buffer_string(&text));
	page->out->failed |= text.failed;
	page->is_list_open = true;
}

/** Ends the line, or takes it back if its list stayed empty. */
static void end_list(struct page *page)
{
	if (page->is_list_open)
		end(page);
	else
		page->out->size = page->line_start;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* One input */

static void string_item(struct page *page, const struct reel_meta *meta, const char *prefix, unsigned feature)
{
	const char *text = reel_meta_string(meta, feature);
	if (text && *text)
		item(page, "%s%s", prefix, text);
}

static void print_form(struct page *page, const struct reel_input *input)
{
	begin(page, "form");
	item(page, "%s", reel_info_form(input));
	if (input->form == REEL_FORM_DIRECTORY)
		item(page, "%s file%s", reel_format_count(input->file_count).text, plural(input->file_count));
	item(page, "%s", reel_format_size(input->stored_size).text);
	if (input->is_compressed)
		item(page, "compressed");
	if (input->has_index)
		item(page, "with a time index");
	if (input->meta->swap != REEL_HOST_BIG_ENDIAN)
		item(page, "big-endian");
	end_list(page);
}

static void print_machine(struct page *page, const struct reel_meta *meta)
{
	uint32_t available, online;
	uint64_t memory;
	begin(page, "machine");
	string_item(page, meta, "", REEL_FEATURE_HOSTNAME);
	string_item(page, meta, "Linux ", REEL_FEATURE_OSRELEASE);
	string_item(page, meta, "", REEL_FEATURE_ARCH);
	if (reel_meta_cpus(meta, &available, &online))
		item(page, "%s CPU%s", reel_format_count(online).text, plural(online));
	string_item(page, meta, "", REEL_FEATURE_CPUDESC);
	if (reel_meta_memory(meta, &memory) && memory < UINT64_MAX / 1024)
		item(page, "%s", reel_format_size(memory * 1024).text);
	end_list(page);

	begin(page, "version");
	string_item(page, meta, "", REEL_FEATURE_VERSION);
	end_list(page);
	begin(page, "command");
	size_t before = page->out->size;
	reel_meta_print_cmdline(meta, page->out);
	page->is_list_open = page->out->size > before;
	end_list(page);
}

static void print_coverage(struct page *page, const struct reel_meta *meta)
{
	REEL_LOCAL(reel_coverage) coverage = { 0 };
	if (!reel_coverage_decode(meta, &coverage))
		return;
	struct reel_label length = reel_format_duration(reel_sub_saturating(coverage.range.end, coverage.range.start));
	begin(page, "covers");
	item(page, "%s to %s (%s)", reel_format_seconds(coverage.range.start).text,
	     reel_format_seconds(coverage.range.end).text, length.text);
	if (coverage.flags & REEL_COVERAGE_FILTERED)
		item(page, "filtered by selectors");
	if (coverage.flags & REEL_COVERAGE_GAPS)
		item(page, "with gaps");
	end_list(page);
	if (coverage.flags & REEL_COVERAGE_SHORTENED)
		line(page, "window", "%s asked for, but shortened to fit --budget or the size in --switch-output",
		     reel_format_duration(coverage.window).text);
	else if (coverage.window)
		line(page, "window", "%s", reel_format_duration(coverage.window).text);
	begin(page, "recorder");
	for (size_t i = 0; i < sizeof coverage.recorder.bytes; i++)
		reel_buffer_hex(page->out, coverage.recorder.bytes[i], 2, '0');
	end(page);
}

static void print_features(struct page *page, const struct reel_meta *meta)
{
	begin(page, "features");
	for (unsigned id = 0; id < REEL_FEATURE_END && page->is_verbose; id++)
		if (meta->features[id].data && reel_feature_name(id))
			item(page, "%s", reel_feature_name(id));
	end_list(page);
	begin(page, "unknown");
	for (unsigned id = 0; id < REEL_FEATURE_END; id++)
		if (meta->features[id].data && !reel_feature_name(id))
			item(page, "feature %u (%s)", id, reel_format_size(meta->features[id].size).text);
	end_list(page);
	struct reel_build_id_entry entry;
	size_t position = 0;
	for (bool is_first = true; page->is_verbose && reel_meta_next_build_id(meta, &position, &entry);
	     is_first = false)
		line(page, is_first ? "build ids" : "", "%s %s", reel_build_id_hex(&entry.id).text, entry.path);
}

static void print_state(struct page *page, const struct reel_input *input)
{
	begin(page, "state");
	if (input->is_unfinished)
		item(page, "unfinished (its writer is still running, or was killed)");
	if (input->damage_count)
		item(page, "damaged in %s place%s (%s passed over)", reel_format_count(input->damage_count).text,
		     plural(input->damage_count), reel_format_size(input->damaged_bytes).text);
	if (!page->is_list_open)
		item(page, "complete");
	end_list(page);
	size_t listed = page->is_verbose ? input->damage.count : REEL_MIN(input->damage.count, MAX_LISTED);
	for (size_t i = 0; i < listed; i++) {
		const struct reel_damage *damage = &input->damage.items[i];
		bool names_file = damage->file && input->file_count > 1;
		line(page, i ? "" : "damage", "%s%soffset %" PRIu64 " (%#" PRIx64 "), %s byte%s: %s",
		     names_file ? damage->file : "", names_file ? ", " : "", damage->offset, damage->offset,
		     reel_format_count(damage->size).text, plural(damage->size), damage->reason);
	}
	if (listed < input->damage_count)
		line(page, "", "and %s more", reel_format_count(input->damage_count - listed).text);
}

static void print_input(struct page *page, const struct reel_input *input)
{
	reel_text_name(page->out, strcmp(input->path, "-") == 0 ? "Standard input" : input->path, 0);
	reel_buffer_char(page->out, '\n');
	print_form(page, input);
	print_state(page, input);
	print_machine(page, input->meta);
	print_coverage(page, input->meta);
	print_features(page, input->meta);
	reel_buffer_char(page->out, '\n');
}

/* All inputs */

static void print_times(struct page *page)
{
	const struct reel_tally *all = &page->summary->totals.all;
	if (!all->first_time)
		return;
	struct reel_clock_reference clock;
	begin(page, "time");
	item(page, "%s to %s (%s)", reel_format_seconds(all->first_time).text, reel_format_seconds(all->last_time).text,
	     reel_format_duration(all->last_time - all->first_time).text);
	if (reel_meta_clock(page->recording->parts.items[0].input->meta, &clock))
		item(page, "%s clock", reel_clock_name(clock.clockid));
	end_list(page);
	uint64_t first = 0, last = 0;
	if (reel_info_wall_time(page->recording, all->first_time, &first) &&
	    reel_info_wall_time(page->recording, all->last_time, &last))
		line(page, "wall clock", "%s to %s", reel_format_wall(first).text, reel_format_wall(last).text);
	else
		line(page, "wall clock", "not recorded");
}

static void print_totals(struct page *page)
{
	const struct reel_summary *summary = page->summary;
	const struct reel_totals *totals = &summary->totals;
	reel_buffer_text(page->out, summary->is_selected ? "Selected\n" : "Contents\n");
	line(page, "samples", "%s", reel_format_count(totals->all.samples).text);
	print_times(page);
	if (!summary->lost)
		line(page, "lost", "0");
	else if (summary->is_selected) // Nobody can tell how many of them the selectors would have kept.
		line(page, "lost", "%s, of any event or task", reel_format_count(summary->lost).text);
	else
		line(page, "lost", "%s (%.2f%% of all events)", reel_format_count(summary->lost).text,
		     100 * (double)summary->lost / ((double)summary->lost + (double)totals->all.samples));
	uint64_t throttles = totals->records[REEL_RECORD_THROTTLE];
	if (throttles)
		line(page, "throttled", "%s time%s: the kernel paused sampling, as the rate was too high",
		     reel_format_count(throttles).text, plural(throttles));
	begin(page, "records");
	for (uint32_t type = 0; type < REEL_COUNT(totals->records); type++)
		if (totals->records[type] && reel_record_short_name(type))
			item(page, "%s %s", reel_record_short_name(type),
			     reel_format_count(totals->records[type]).text);
	end_list(page);
	begin(page, "unknown");
	if (totals->unknown_records)
		item(page, "%s record%s of an unknown type", reel_format_count(totals->unknown_records).text,
		     plural(totals->unknown_records));
	if (totals->orphan_records)
		item(page, "%s record%s of no declared event", reel_format_count(totals->orphan_records).text,
		     plural(totals->orphan_records));
	end_list(page);
}

static void print_sampling(const struct reel_attr *attr, struct reel_buffer *out)
{
	static const struct {
		uint64_t bit;
		const char *name;
	} extras[] = {
		{ PERF_SAMPLE_CALLCHAIN, "call chains" }, { PERF_SAMPLE_STACK_USER, "stack dumps" },
		{ PERF_SAMPLE_BRANCH_STACK, "branches" }, { PERF_SAMPLE_READ, "counter values" },
		{ PERF_SAMPLE_ADDR, "data addresses" },
	};
	if (reel_attr_has(attr, REEL_ATTR_FREQ))
		reel_buffer_printf(out, "%s Hz", reel_format_count(attr->sample_period).text);
	else if (attr->sample_period > 1)
		reel_buffer_printf(out, "every %s", reel_format_count(attr->sample_period).text);
	else
		reel_buffer_text(out, attr->sample_period ? "every one" : "counted only");
	for (size_t i = 0; i < REEL_COUNT(extras); i++)
		if (attr->sample_type & extras[i].bit)
			reel_buffer_printf(out, ", %s", extras[i].name);
}

static void print_events(struct page *page)
{
	struct reel_buffer *out = page->out;
	size_t width = strlen("event");
	REEL_EACH(event, &page->recording->kinds)
		width = REEL_MAX(width, strnlen((*event)->name, MAX_NAME_WIDTH));
	reel_buffer_printf(out, "\nEvents\n  %-*s %13s %21s  %s\n", (int)width, "event", "samples", "period",
			   "sampling");
	REEL_EACH(event, &page->recording->kinds) {
		const struct reel_tally *tally = &page->summary->totals.events.items[(*event)->kind];
		page->line_start = out->size;
		reel_buffer_printf(out, "  %-*s %13s %21s  ", (int)width, (*event)->name,
				   reel_format_count(tally->samples).text, reel_format_count(tally->period).text);
		print_sampling(&(*event)->attr, out);
		end(page);
		if (page->is_verbose) {
			reel_buffer_text(out, "    ");
			reel_attr_print(&(*event)->attr, out);
			reel_buffer_char(out, '\n');
		}
	}
}

static void print_facts(struct page *page, const char *title, bool are_marks)
{
	size_t count = 0;
	REEL_EACH(stored, &page->summary->facts) {
		if ((stored->fact.kind == REEL_FACT_MARK) != are_marks || (count++ >= MAX_LISTED && !page->is_verbose))
			continue;
		if (count == 1)
			reel_buffer_printf(page->out, "\n%s\n", title);
		reel_buffer_printf(page->out, "  %s  ", reel_format_seconds(stored->fact.time).text);
		uint64_t wall;
		if (reel_info_wall_time(page->recording, stored->fact.time, &wall))
			reel_buffer_printf(page->out, "%s  ", reel_format_wall(wall).text);
		reel_fact_print(&stored->fact, page->out);
		reel_buffer_char(page->out, '\n');
	}
	if (count > MAX_LISTED && !page->is_verbose)
		reel_buffer_printf(page->out, "  and %s more; -v lists all.\n",
				   reel_format_count(count - MAX_LISTED).text);
}

void reel_info_print(const struct reel_recording *recording, const struct reel_summary *summary, bool is_verbose,
		     struct reel_buffer *out)
{
	struct page page = { .recording = recording, .summary = summary, .is_verbose = is_verbose, .out = out };
	REEL_EACH(part, &recording->parts)
		print_input(&page, part->input);
	print_totals(&page);
	print_facts(&page, "Triggers", false);
	print_facts(&page, "Marks", true);
	print_events(&page);
	reel_info_print_cpus(recording, summary, is_verbose, out);
}
