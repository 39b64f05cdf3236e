#include "cli/record_summary.h"

#include "base/units.h"
#include "cli/console.h"

enum {
	MAX_CPUS_LISTED = 16,
	RING_GROWTH = 4,
};

void reel_record_announce(void *context, const struct reel_saved *saved)
{
	const struct reel_record_options *options = context;
	if (!saved->path)
		return;
	if (saved->is_shortened)
		reel_note(reel_console(), "%s covers %s of the window of %s, as the budget%s holds no more",
			  saved->path, reel_format_duration(saved->range.end - saved->range.start).text,
			  reel_format_duration(options->settings.window).text,
			  options->settings.switch_size ? " or the size for --switch-output" : "");
	if (options->is_quiet)
		return;
	if (strcmp(saved->path, options->settings.output) != 0)
		reel_console_line("[ perfreel record: Dump %s ]", saved->path);
	else
		reel_console_line("[ perfreel record: wrote %s to %s (%s samples, %s) ]",
				  reel_format_size(saved->bytes).text, saved->path,
				  reel_format_count(saved->samples).text,
				  reel_format_duration(saved->range.end - saved->range.start).text);
}

static void tell_ring_losses(struct reel_recorder *recorder, const struct reel_recorder_status *status,
			     const struct reel_record_options *options, size_t ring_size)
{
	REEL_LOCAL(reel_buffer) cpus = { 0 };
	uint32_t cpu;
	uint64_t lost;
	for (size_t position = 0; reel_recorder_next_loss(recorder, &position, &cpu, &lost);) {
		if (position > MAX_CPUS_LISTED) {
			reel_buffer_text(&cpus, ", ...");
			break;
		}
		reel_buffer_printf(&cpus, "%sCPU %u: %s", cpus.size ? ", " : "", cpu, reel_format_count(lost).text);
	}
	double share = 100.0 * (double)status->lost / (double)(status->lost + status->samples);
	if (!ring_size)
		reel_note(reel_console(),
			  "lost %s records (%.2f%%) in the kernel (%s), though no ring was full; sample less often",
			  reel_format_count(status->lost).text, share, reel_buffer_string(&cpus));
	else
		reel_note(
			reel_console(),
			"lost %s records (%.2f%%) to full rings (%s); use larger ones (-m %zuK)%s, or record fewer events",
			reel_format_count(status->lost).text, share, reel_buffer_string(&cpus),
			ring_size * RING_GROWTH / REEL_KIB(1), options->settings.threads ? "" : " or --threads");
	if (status->lost_tasks)
		reel_note(reel_console(),
			  "%s of them described tasks, so /proc was read again; tasks that it could not confirm are "
			  "unknown from the loss on",
			  reel_format_count(status->lost_tasks).text);
}

void reel_record_summarize(struct reel_recorder *recorder, const struct reel_record_options *options, size_t ring_size)
{
	struct reel_recorder_status status;
	reel_recorder_status(recorder, &status);
	if (!options->is_quiet && status.start_time && (options->settings.window || status.rotations))
		reel_console_line("[ perfreel record: %s samples in all, %s lost ]",
				  reel_format_count(status.samples).text,
				  reel_format_count(status.lost + status.dropped).text);
	if (status.lost)
		tell_ring_losses(recorder, &status, options, ring_size);
	if (status.dropped)
		reel_note(reel_console(),
			  "dropped %s samples while the output was full, failing or too slow; make room, or use "
			  "--switch-max-size, -z or a larger --budget",
			  reel_format_count(status.dropped).text);
	if (status.stacks_skipped)
		reel_note(
			reel_console(),
			"%s stacks are truncated because unwinding fell behind; sample less often, or use --call-graph fp",
			reel_format_count(status.stacks_skipped).text);
	if (status.throttles)
		reel_note(reel_console(), "the kernel throttled sampling %s times, which leaves gaps; lower -F",
			  reel_format_count(status.throttles).text);
	if (status.late)
		reel_note(reel_console(), "%s records arrived late; they are kept, slightly out of order",
			  reel_format_count(status.late).text);
	if (status.snapshots_failed)
		reel_note(reel_console(), "%s snapshots failed or were refused",
			  reel_format_count(status.snapshots_failed).text);
}
