#include "cli/record_report.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "os/shell.h"

#define DEFAULT_TIMEOUT REEL_SECONDS(60)

static struct reel_error *run_explain(const struct reel_record_report *report, const char *path)
{
	const struct reel_recorder_settings *settings = report->settings;
	const char *const start[] = { program_invocation_name, "explain", "--beside", "-j", "1", "-i", path };
	__attribute__((cleanup(reel_vec_auto_free))) struct reel_words_list words = { 0 };
	for (size_t i = 0; i < REEL_COUNT(start); i++)
		REEL_TRY(reel_option_list(&words, start[i]));
	REEL_TRY_ALLOC(!settings->buildid_dir ||
		       (reel_vec_push(&words, "--buildid-dir") && reel_vec_push(&words, settings->buildid_dir)));
	REEL_EACH(rule, report->wait_rules)
		REEL_TRY_ALLOC(reel_vec_push(&words, "--wait") && reel_vec_push(&words, *rule));
	REEL_TRY_ALLOC(reel_vec_push(&words, NULL));
	// A short --hook-timeout is meant for the user's own hooks.
	return reel_process_run("/proc/self/exe", words.items, REEL_MAX(settings->hook_timeout, DEFAULT_TIMEOUT));
}

struct reel_error *reel_record_report_write(void *context, const char *path, struct reel_buffer *variables)
{
	struct reel_record_report *report = context;
	struct reel_error *error = run_explain(report, path);
	if (error)
		return reel_error_context(error, "%s has no explanation", path);
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_printf(&name, "%s.txt", path);
	REEL_AUTO_CLOSE int fd = open(reel_buffer_string(&name), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	char line[sizeof report->summary] = "";
	if (fd < 0 || read(fd, line, sizeof line - 1) < 0)
		return reel_error_system(errno, "cannot read %s.txt", path);
	line[strcspn(line, "\n")] = 0;
	pthread_mutex_lock(&report->lock);
	memcpy(report->summary, line, sizeof line);
	pthread_mutex_unlock(&report->lock);
	reel_buffer_printf(variables, "PERFREEL_SUMMARY=%s", line);
	reel_buffer_char(variables, 0);
	return reel_buffer_check(variables);
}

void reel_record_report_summary(void *context, struct reel_buffer *out)
{
	struct reel_record_report *report = context;
	pthread_mutex_lock(&report->lock);
	reel_buffer_text(out, report->summary);
	pthread_mutex_unlock(&report->lock);
}
