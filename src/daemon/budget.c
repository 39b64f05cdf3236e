/* Decides where and when the disk budget is checked. */
#include <fcntl.h>

#include "base/units.h"
#include "daemon/disk.h"
#include "daemon/state.h"
#include "os/folder.h"
#include "os/path.h"

#define SURVEY_INTERVAL REEL_SECONDS(1)

/** Files that are still being written cannot be removed, so they are rotated when they fill a quarter of the budget. */
enum { OPEN_FILES_SHARE = 4 };

/** The folders of recorders that have left the configuration count too. What they called their output is not known. */
static struct reel_error *survey_base(const struct reel_daemon *daemon, struct reel_disk_use *survey)
{
	REEL_LOCAL(reel_folder) base = reel_folder_open(daemon->shared.base, ".", 0);
	size_t prefix = strlen(REEL_HOME_PREFIX);
	for (const char *name; (name = reel_folder_next(&base, NULL));) {
		if (strncmp(name, REEL_HOME_PREFIX, prefix) != 0)
			continue;
		REEL_AUTO_CLOSE int folder = openat(base.fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (folder >= 0 && !reel_daemon_find(daemon, name + prefix))
			REEL_TRY(reel_disk_use_add_output(survey, name + prefix, folder, NULL));
		reel_disk_use_add_folder(survey, base.fd, name);
	}
	return NULL;
}

static struct reel_error *survey_output(const struct reel_supervised *recorder, struct reel_disk_use *survey)
{
	if (recorder->home.folder < 0)
		return NULL;
	REEL_AUTO_CLOSE int folder = -1;
	const char *name;
	REEL_AUTO(reel_error) missing =
		reel_path_open_parent(recorder->home.folder, recorder->config.plan.output, 0, &folder, &name);
	return missing ? NULL : reel_disk_use_add_output(survey, recorder->config.name, folder, name);
}

static void rotate_if_large(struct reel_daemon *daemon, const struct reel_supervised *recorder)
{
	struct stat status;
	if (recorder->state == REEL_SUPERVISED_RUNNING && !recorder->config.plan.has_window &&
	    !fstatat(recorder->home.folder, recorder->config.plan.output, &status, AT_SYMLINK_NOFOLLOW) &&
	    (uint64_t)status.st_size > daemon->config.disk_budget / OPEN_FILES_SHARE / daemon->recorders.count)
		reel_error_free(reel_relay_start(daemon, NULL, &(struct reel_message){ .word = "rotate" }, recorder));
}

static struct reel_error *survey_and_trim(struct reel_daemon *daemon, bool may_rotate)
{
	REEL_LOCAL(reel_disk_use) survey = { 0 };
	REEL_EACH(recorder, &daemon->recorders)
		REEL_TRY(survey_output(*recorder, &survey));
	REEL_TRY(survey_base(daemon, &survey));
	uint64_t budget = daemon->config.disk_budget;
	REEL_EACH(recorder, &daemon->recorders) {
		if ((*recorder)->config.plan.spool && (*recorder)->home.folder >= 0)
			reel_disk_use_add_folder(&survey, (*recorder)->home.folder, (*recorder)->config.plan.spool);
		if (budget && may_rotate)
			rotate_if_large(daemon, *recorder);
	}
	if (budget)
		daemon->removed += reel_disk_use_trim(&survey, budget, daemon->source.observer);
	daemon->disk_bytes = survey.bytes;
	bool was_over = daemon->is_over_budget;
	daemon->is_over_budget = budget && survey.bytes > budget;
	if (daemon->is_over_budget && !was_over)
		reel_note(
			daemon->source.observer,
			"what cannot be deleted takes %s, which is over the disk budget of %s: the newest recording, those "
			"that wait for a hook, open files, spools, and files that perfreel did not write",
			reel_format_size(survey.bytes).text, reel_format_size(budget).text);
	return NULL;
}

/** Changes whenever a file appears in a recorder's folder. */
static uint64_t stamp_folders(const struct reel_daemon *daemon)
{
	uint64_t stamp = 0;
	struct stat status;
	REEL_EACH(recorder, &daemon->recorders)
		if (!fstat((*recorder)->home.folder, &status))
			stamp += REEL_SECONDS((uint64_t)status.st_mtim.tv_sec) + (uint64_t)status.st_mtim.tv_nsec;
	return stamp;
}

void reel_daemon_keep_budget(struct reel_daemon *daemon, uint64_t now)
{
	uint64_t stamp = stamp_folders(daemon);
	bool is_due = now >= daemon->next_survey;
	if (!is_due && stamp == daemon->folders_stamp)
		return;
	daemon->folders_stamp = stamp;
	if (is_due)
		daemon->next_survey = now + SURVEY_INTERVAL;
	REEL_AUTO(reel_error) error = survey_and_trim(daemon, is_due);
	if (error)
		reel_note(daemon->source.observer, "cannot check the disk budget: %s", error->message);
}
