/* Which stretch of time each CPU's samples cover. A large machine gets a summary, and rows for what stands out. */
#include "base/ranges.h"
#include "format/features.h"
#include "text/info.h"

#define MAX_ROWS 16
#define BAR_WIDTH 20
#define SHORT_SHARE 0.9 // A CPU stands out if its samples cover less than this of the recording.

struct row {
	uint32_t cpu;
	struct reel_cpu_tally tally;
};

static uint64_t length_of(const struct reel_tally *tally)
{
	return tally->last_time - tally->first_time;
}

static int by_samples(const void *a, const void *b)
{
	return REEL_COMPARE(((const struct row *)a)->tally.tally.samples, ((const struct row *)b)->tally.tally.samples);
}

/** Losses first, then throttling, then the shortest coverage. */
static int by_concern(const void *a, const void *b)
{
	const struct row *first = a, *second = b;
	int order = REEL_COMPARE(second->tally.lost, first->tally.lost);
	order = order ? order : REEL_COMPARE(second->tally.throttles, first->tally.throttles);
	order = order ? order : REEL_COMPARE(length_of(&first->tally.tally), length_of(&second->tally.tally));
	return order ? order : REEL_COMPARE(first->cpu, second->cpu);
}

static bool stands_out(const struct row *row, const struct reel_tally *all)
{
	return row->tally.lost || row->tally.throttles ||
	       (double)length_of(&row->tally.tally) < SHORT_SHARE * (double)length_of(all);
}

static size_t bar_cell(uint64_t time, const struct reel_tally *all)
{
	double share = (double)reel_sub_saturating(time, all->first_time) / ((double)length_of(all) + 1);
	return (size_t)REEL_MIN(share * BAR_WIDTH, BAR_WIDTH - 1);
}

static void print_row(const struct row *row, const struct reel_tally *all, struct reel_buffer *out)
{
	const struct reel_tally *tally = &row->tally.tally;
	reel_buffer_printf(out, "  %5u %13s %9s %9s", row->cpu, reel_format_count(tally->samples).text,
			   reel_format_count(row->tally.lost).text, reel_format_count(row->tally.throttles).text);
	if (tally->first_time) {
		char bar[BAR_WIDTH + 1] = "";
		for (size_t cell = 0; cell < BAR_WIDTH; cell++)
			bar[cell] =
				cell >= bar_cell(tally->first_time, all) && cell <= bar_cell(tally->last_time, all) ?
					'#' :
					'.';
		reel_buffer_printf(out, "  %s  +%s to +%s", bar,
				   reel_format_duration(tally->first_time - all->first_time).text,
				   reel_format_duration(tally->last_time - all->first_time).text);
	}
	reel_buffer_char(out, '\n');
}

static void print_rows(const struct row *rows, size_t count, const struct reel_tally *all, struct reel_buffer *out)
{
	if (count)
		reel_buffer_printf(out, "  %5s %13s %9s %9s  %s\n", "CPU", "samples", "lost", "throttled",
				   "first to last sample");
	for (size_t i = 0; i < count; i++)
		print_row(&rows[i], all, out);
}

static void print_many(struct row *rows, size_t count, const struct reel_tally *all, struct reel_buffer *out)
{
	qsort(rows, count, sizeof *rows, by_samples);
	reel_buffer_printf(out, "  %s CPUs; samples on each: least %s, most %s, median %s.\n",
			   reel_format_count(count).text, reel_format_count(rows[0].tally.tally.samples).text,
			   reel_format_count(rows[count - 1].tally.tally.samples).text,
			   reel_format_count(rows[count / 2].tally.tally.samples).text);
	qsort(rows, count, sizeof *rows, by_concern);
	size_t odd = 0;
	while (odd < count && stands_out(&rows[odd], all))
		odd++;
	if (odd < count)
		reel_buffer_printf(
			out, "  %s of them cover at least %.0f%% of the time, with no losses and no throttling.\n",
			odd ? reel_format_count(count - odd).text : "All", SHORT_SHARE * 100);
	print_rows(rows, REEL_MIN(odd, MAX_ROWS), all, out);
	if (odd > MAX_ROWS)
		reel_buffer_printf(out, "  and %s more that stand out; -v lists all CPUs.\n",
				   reel_format_count(odd - MAX_ROWS).text);
}

static void print_silent(const struct reel_recording *recording, const struct reel_totals *totals,
			 struct reel_buffer *out)
{
	uint32_t available = 0, online = 0;
	if (!reel_meta_cpus(recording->parts.items[0].input->meta, &available, &online) || available > REEL_MAX_CPUS)
		available = 0;
	REEL_LOCAL(reel_ranges) silent = { 0 };
	for (uint32_t cpu = 0; cpu < REEL_MAX(available, totals->cpus.count); cpu++)
		if (cpu >= totals->cpus.count || !totals->cpus.items[cpu].tally.samples)
			out->failed |= !reel_ranges_add(&silent, cpu, cpu);
	if (!silent.ranges.count)
		return;
	reel_buffer_text(out, "  No samples on ");
	if (silent.ranges.count > MAX_ROWS) {
		reel_buffer_printf(out, "%s CPUs", reel_format_count(reel_ranges_count(&silent)).text);
	} else {
		reel_buffer_text(out, reel_ranges_count(&silent) > 1 ? "CPUs " : "CPU ");
		reel_ranges_print(&silent, out);
	}
	reel_buffer_text(out, ".\n");
}

void reel_info_print_cpus(const struct reel_recording *recording, const struct reel_summary *summary, bool is_verbose,
			  struct reel_buffer *out)
{
	const struct reel_totals *totals = &summary->totals;
	REEL_LOCAL_VEC(struct row) rows = { 0 };
	for (uint32_t cpu = 0; cpu < totals->cpus.count; cpu++) {
		const struct reel_cpu_tally *tally = &totals->cpus.items[cpu];
		if (tally->tally.samples || tally->lost || tally->throttles)
			out->failed |= !reel_vec_push(&rows, (struct row){ cpu, *tally });
	}
	if (!rows.count)
		return;
	reel_buffer_text(out, "\nCPUs\n");
	if (is_verbose || rows.count <= MAX_ROWS)
		print_rows(rows.items, rows.count, &totals->all, out);
	else
		print_many(rows.items, rows.count, &totals->all, out);
	if (!summary->is_selected)
		print_silent(recording, totals, out);
}
