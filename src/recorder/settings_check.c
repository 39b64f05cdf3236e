/* Refuses settings that make no sense together. */
#include "base/units.h"
#include "recorder/files/destination.h"
#include "recorder/placement.h"
#include "recorder/recorder.h"

#define MIN_SWITCH_TIME REEL_MS(10) // File names have a resolution of a hundredth of a second.

static struct reel_error *check_stream(const struct reel_recorder_settings *settings)
{
	if (!settings->output || !reel_destination_is_stream(settings->output))
		return NULL;
	const char *flag = settings->directory				  ? "--threads" :
			   settings->spool				  ? "--spool" :
			   settings->switch_size || settings->switch_time ? "--switch-output" :
			   settings->timestamp_names			  ? "a timestamped name" :
									    NULL;
	return flag ? reel_error_new(REEL_ERR_USAGE, "%s needs a file's name for -o, and %s is a stream", flag,
				     settings->output) :
		      NULL;
}

struct reel_error *reel_recorder_settings_check(const struct reel_recorder_settings *settings)
{
	if (settings->output && !*settings->output)
		return reel_error_new(REEL_ERR_USAGE, "-o needs a file's name");
	if (settings->budget && settings->budget < REEL_MIN_BUDGET)
		return reel_error_new(REEL_ERR_USAGE, "--budget must be at least %s",
				      reel_format_size(REEL_MIN_BUDGET).text);
	if (settings->compression > REEL_MAX_ZSTD_LEVEL)
		return reel_error_new(REEL_ERR_USAGE, "-z takes a level from 1 to %d", REEL_MAX_ZSTD_LEVEL);
	if (settings->spool && !settings->window)
		return reel_error_new(REEL_ERR_USAGE,
				      "--spool needs --window; without one, the output itself survives a crash");
	if (settings->no_final_snapshot && !settings->window)
		return reel_error_new(REEL_ERR_USAGE, "--no-final-snapshot needs --window");
	if (settings->switch_size && settings->window && settings->switch_size < REEL_MIN_BUDGET)
		return reel_error_new(REEL_ERR_USAGE, "--switch-output=%s is too small for a window; use %s or more",
				      reel_format_size(settings->switch_size).text,
				      reel_format_size(REEL_MIN_BUDGET).text);
	if (settings->switch_time && settings->switch_time < MIN_SWITCH_TIME)
		return reel_error_new(REEL_ERR_USAGE, "--switch-output must be at least %s",
				      reel_format_duration(MIN_SWITCH_TIME).text);
	if (settings->keep_if && !*settings->keep_if)
		return reel_error_new(REEL_ERR_USAGE, "--keep-if needs a command");
	REEL_TRY(check_stream(settings));
	return reel_drain_groups_check(settings->threads);
}
