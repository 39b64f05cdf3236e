/* What the top of the page says about the recording. */
#include <inttypes.h>
#include <stdio.h>

#include "format/coverage.h"
#include "format/features.h"
#include "page/page_parts.h"

/** Of marks, and of triggers. The latest are kept. */
enum { MOST_FACTS = 1000 };

static void write_text(struct reel_json *json, const char *key, struct reel_buffer *text)
{
	reel_json_string(json, key, reel_buffer_string(text));
	json->out->failed |= text->failed;
	text->size = 0;
}

static void write_decimal(struct reel_json *json, const char *key, uint64_t value)
{
	struct reel_label label;
	snprintf(label.text, sizeof label.text, "%" PRIu64, value);
	reel_json_string(json, key, label.text);
}

/** Without its folder, which means nothing to whoever gets the page. */
static void write_title(struct reel_json *json, const char *key, const struct reel_recording *recording)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	const char *path = recording->parts.items[0].input->path;
	size_t end = strlen(path);
	while (end > 1 && path[end - 1] == '/')
		end--;
	const char *slash = memrchr(path, '/', end), *name = slash ? slash + 1 : path;
	if (strcmp(path, "-") == 0)
		reel_buffer_text(&text, "standard input");
	else
		reel_buffer_add(&text, name, path + end - name);
	if (recording->parts.count > 1)
		reel_buffer_printf(&text, " and %zu more", recording->parts.count - 1);
	write_text(json, key, &text);
}

/** No more CPUs than this can have been busy at once; 0 if that is not known. */
static uint64_t most_cpus(const struct reel_overview *overview, size_t hosts)
{
	uint32_t most = 0, available, online;
	REEL_EACH(part, &overview->recording->parts)
		if (reel_meta_cpus(part->input->meta, &available, &online))
			most = REEL_MAX(most, online);
	return (uint64_t)(most ? most : overview->first_pass.cpus) * REEL_MAX(hosts, 1U);
}

static struct reel_error *write_machine(struct reel_json *json, const struct reel_overview *overview)
{
	const struct reel_recording *recording = overview->recording;
	REEL_LOCAL(reel_intern) hosts = { 0 };
	REEL_EACH(part, &recording->parts) {
		const char *host = reel_meta_string(part->input->meta, REEL_FEATURE_HOSTNAME);
		REEL_TRY_ALLOC(!host || reel_intern_add(&hosts, host, strlen(host)) != REEL_INTERN_NONE);
	}
	reel_json_open(json, "hosts", '[');
	REEL_EACH(host, &hosts.strings)
		reel_json_string(json, NULL, host->data);
	reel_json_close(json, ']');
	reel_json_u64(json, "cpu_count", most_cpus(overview, hosts.strings.count));

	REEL_LOCAL(reel_buffer) text = { 0 };
	const struct reel_meta *meta = recording->parts.items[0].input->meta;
	const char *words[] = { reel_meta_string(meta, REEL_FEATURE_OSRELEASE),
				reel_meta_string(meta, REEL_FEATURE_ARCH) };
	for (size_t i = 0; i < REEL_COUNT(words); i++)
		if (words[i])
			reel_buffer_printf(&text, "%s%s", text.size ? ", " : "", words[i]);
	uint32_t available, online;
	if (reel_meta_cpus(meta, &available, &online))
		reel_buffer_printf(&text, "%s%s CPU%s", text.size ? ", " : "", reel_format_count(online).text,
				   online == 1 ? "" : "s");
	if (hosts.strings.count > 1)
		text.size = 0;
	write_text(json, "system", &text);
	reel_meta_print_cmdline(meta, &text);
	write_text(json, "command", &text);
	return NULL;
}

static void write_times(struct reel_json *json, const struct reel_overview *overview)
{
	uint64_t origin = overview->first_pass.range.start;
	int64_t offset;
	write_decimal(json, "origin_ns", origin);
	if (reel_part_wall_offset(&overview->recording->parts.items[0], &offset))
		write_decimal(json, "wall_ns", origin + offset);
	else
		reel_json_string(json, "wall_ns", NULL);
	reel_json_u64(json, "duration", overview->duration);
	reel_json_u64(json, "bin_ns", overview->bin_width);
	reel_json_u64(json, "bucket_ns", overview->cells.width);
}

static void write_caveats(struct reel_json *json, const struct reel_overview *overview)
{
	bool is_complete = true;
	uint32_t flags = 0;
	uint64_t throttles = 0;
	REEL_EACH(part, &overview->recording->parts) {
		REEL_LOCAL(reel_coverage) coverage = { 0 };
		flags |= reel_coverage_decode(part->input->meta, &coverage) ? coverage.flags : 0;
		is_complete &= !part->input->is_unfinished && !part->input->damage_count;
		throttles += part->totals.records[REEL_RECORD_THROTTLE];
	}
	reel_json_bool(json, "complete", is_complete);
	reel_json_open(json, "caveats", '[');
	if (flags & REEL_COVERAGE_SHORTENED)
		reel_json_string(json, NULL, "a limit on memory or file size shortened the window");
	if (flags & REEL_COVERAGE_FILTERED)
		reel_json_string(json, NULL, "it was cut with selectors");
	if (flags & REEL_COVERAGE_GAPS)
		reel_json_string(json, NULL, "it has gaps");
	if (throttles)
		reel_json_string(json, NULL, "the kernel throttled sampling");
	if (overview->first_pass.untimed)
		reel_json_string(json, NULL, "samples without a time are shown at the start");
	reel_json_close(json, ']');
}

static void open_stretch(struct reel_json *json, uint64_t start, uint64_t end)
{
	reel_json_open(json, NULL, '{');
	reel_json_u64(json, "start", start);
	reel_json_u64(json, "end", end);
}

static void write_losses(struct reel_json *json, const struct reel_overview *overview)
{
	reel_json_u64(json, "lost", overview->first_pass.lost);
	reel_json_open(json, "losses", '[');
	REEL_EACH(loss, &overview->losses) {
		open_stretch(json, loss->start, loss->end);
		reel_json_u64(json, "count", loss->count);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void write_gaps(struct reel_json *json, const struct reel_first_pass *first_pass)
{
	reel_json_open(json, "gaps", '[');
	REEL_EACH(gap, &first_pass->gaps) {
		open_stretch(json, gap->start, gap->end);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static uint64_t covered_time(const struct reel_overview *overview)
{
	uint64_t covered = overview->duration;
	REEL_EACH(gap, &overview->first_pass.gaps)
		covered -= gap->end - gap->start;
	return covered;
}

static void write_fact(struct reel_json *json, const struct reel_fact *fact, uint64_t origin)
{
	reel_json_open(json, NULL, '{');
	reel_json_u64(json, "at", reel_sub_saturating(fact->time, origin));
	reel_json_string(json, "kind", reel_fact_kind_name(fact->kind));
	reel_json_string(json, "text", fact->text);
	reel_json_string(json, "value", reel_fact_value(fact).text);
	reel_json_bool(json, "is_open", fact->is_open);
	reel_json_string(json, "detail", fact->detail);
	reel_json_u64(json, "held_back", fact->held_back);
	if (fact->tid == REEL_NO_ID)
		reel_json_string(json, "tid", NULL);
	else
		reel_json_u64(json, "tid", fact->tid);
	reel_json_close(json, '}');
}

static void write_marks_and_triggers(struct reel_json *json, const struct reel_first_pass *first_pass)
{
	size_t to_come[2] = { 0 }, omitted = 0;
	REEL_EACH(fact, &first_pass->facts)
		to_come[fact->kind == REEL_FACT_MARK]++;
	reel_json_open(json, "facts", '[');
	REEL_EACH(fact, &first_pass->facts) {
		if (to_come[fact->kind == REEL_FACT_MARK]-- > MOST_FACTS)
			omitted++;
		else
			write_fact(json, fact, first_pass->range.start);
	}
	reel_json_close(json, ']');
	reel_json_u64(json, "omitted_facts", omitted);
}

struct reel_error *reel_page_write_facts(const struct reel_page *page, struct reel_json *json)
{
	const struct reel_overview *overview = page->overview;
	write_title(json, "title", overview->recording);
	if (page->baseline)
		write_title(json, "baseline", page->baseline->recording);
	else
		reel_json_string(json, "baseline", NULL);
	reel_json_u64(json, "baseline_covered", page->baseline ? covered_time(page->baseline) : 0);
	reel_json_string(json, "selectors", page->selectors);
	REEL_TRY(write_machine(json, overview));
	write_times(json, overview);
	write_caveats(json, overview);
	reel_json_u64(json, "samples", overview->first_pass.samples + overview->first_pass.fact_samples);
	write_losses(json, overview);
	write_marks_and_triggers(json, &overview->first_pass);
	write_gaps(json, &overview->first_pass);
	return NULL;
}
