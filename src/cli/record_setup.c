#include "cli/record_setup.h"

#include <errno.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/console.h"
#include "cli/standard_streams.h"
#include "os/proc.h"

static struct reel_error *find_user(const char *name, uint64_t *uid)
{
	const struct passwd *entry = getpwnam(name);
	if (entry) {
		*uid = entry->pw_uid;
		return NULL;
	}
	REEL_AUTO(reel_error) no_number = reel_parse_number(name, UINT32_MAX, uid);
	return no_number ? reel_error_new(REEL_ERR_USAGE, "-u: there is no user '%s'; give a name or a number", name) :
			   NULL;
}

/** The kernel lets us record a process if it lets us read its maps. */
static struct reel_error *list_processes_of(const char *user, struct reel_buffer *list)
{
	uint64_t uid, forbidden = 0;
	REEL_TRY(find_user(user, &uid));
	REEL_LOCAL(reel_proc_ids) pids = { 0 };
	REEL_TRY_ALLOC(reel_proc_processes(&pids));
	REEL_EACH(pid, &pids.list) {
		char path[32];
		snprintf(path, sizeof path, "/proc/%u", *pid);
		REEL_AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
		struct stat status;
		if (*pid == (uint32_t)getpid() || folder < 0 || fstat(folder, &status) != 0 || status.st_uid != uid)
			continue;
		REEL_AUTO_CLOSE int maps = openat(folder, "maps", O_RDONLY | O_CLOEXEC);
		if (maps >= 0)
			reel_buffer_printf(list, "%s%u", list->size ? "," : "", *pid);
		forbidden += maps < 0 && errno == EACCES;
	}
	if (forbidden)
		reel_note(reel_console(), "%" PRIu64 " processes of %s are left out, as only root may record them",
			  forbidden, user);
	REEL_TRY(reel_buffer_check(list));
	return list->size ? NULL :
			    reel_error_new(REEL_ERR_SYSTEM, "%s runs no process that can be recorded; start one first",
					   user);
}

struct reel_error *reel_record_apply_perf_options(struct reel_record_options *options)
{
	struct reel_capture_options *capture = &options->capture;
	uint64_t most;
	REEL_TRY(reel_capture_parse_frequency("max", &most));
	if (options->is_frequency_strict && capture->frequency > most)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "the kernel allows -F %" PRIu64
				      " at most; lower -F, or raise kernel.perf_event_max_sample_rate",
				      most);
	if (options->wants_thread_counts && !options->is_quiet)
		reel_note(reel_console(),
			  "-s stores no counts; 'perfreel report --sort tid,comm' sums each thread's samples");
	if (!options->user || options->is_dry_run)
		return NULL;
	REEL_TRY(list_processes_of(options->user, &options->user_pids));
	capture->pids = reel_buffer_string(&options->user_pids);
	capture->pids_may_be_gone = true;
	return reel_buffer_check(&options->user_pids);
}

void reel_record_choose_pipe(struct reel_record_options *options)
{
	const struct reel_recorder_settings *settings = &options->settings;
	const struct reel_retention_rules *kept = &settings->retention;
	const struct reel_watching *watching = &options->watching;
	bool needs_files = settings->window || settings->timestamp_names || settings->directory || settings->keep_if ||
			   kept->max_files || kept->max_bytes || kept->max_age || options->explain ||
			   watching->rules.count || watching->socket || watching->firing.on_snapshot;
	if (options->output || needs_files || options->is_dry_run || !reel_stdout_is_pipe())
		return;
	options->settings.output = "-";
	if (!options->is_quiet)
		reel_note(reel_console(),
			  "standard output is a pipe, so the recording goes there; for a file, add -o perf.data");
}
