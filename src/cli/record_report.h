/* The explanation that `record --explain` writes beside each snapshot. Any thread may make these calls. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "cli/options.h"
#include "recorder/shared/settings.h"

struct reel_record_report {
	const struct reel_recorder_settings *settings; // Borrowed, as is the next.
	const struct reel_words_list *wait_rules;
	pthread_mutex_t lock; // Of the summary.
	char summary[2048];   // The last one's first line.
};

/** A reel_prepare_fn, whose context is the report. It runs `explain` as a child, which cannot harm the recorder. */
struct reel_error *reel_record_report_write(void *context, const char *path, struct reel_buffer *variables);
/** Appends the last summary, if there is one. */
void reel_record_report_summary(void *context, struct reel_buffer *out);
