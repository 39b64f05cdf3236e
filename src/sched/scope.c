#include "sched/scope.h"

#include <stdio.h>

#include "format/event_lookup.h"
#include "format/features.h"

/** Of `perf record` and `perfreel record`: the short options that take a value, and the long ones that do. */
static const char short_with_value[] = "cCDeFGjkmoprtu";
static const char long_with_value[] =
	" cpu cgroup event filter output pid tid uid freq count mmap-pages call-graph clockid delay realtime "
	"branch-filter max-size control affinity synth switch-max-files switch-max-size switch-output-event span "
	"min-duration window trigger after max-wait cooldown max-per-hour on-snapshot socket socket-group ";

struct option {
	char letter;	   // 'C' and 'G' also for their long forms; 0 for other long options.
	const char *value; // NULL if it is the next word.
	bool has_value;
};

static struct option parse_option(const char *word)
{
	if (word[1] != '-') {
		const char *letter = word + strcspn(word, short_with_value);
		return (struct option){ *letter, *letter && letter[1] ? letter + 1 : NULL, *letter };
	}
	char name[32];
	size_t length = strcspn(word + 2, "=");
	snprintf(name, sizeof name, " %.*s ", (int)REEL_MIN(length, sizeof name - 3), word + 2);
	struct option option = { 0, word[2 + length] ? word + 3 + length : NULL, strstr(long_with_value, name) };
	if (!strcmp(name, " cpu ") || !strcmp(name, " cgroup "))
		option.letter = name[2] == 'p' ? 'C' : 'G';
	return option;
}

/** Only the command line tells of -C and -G. The workload's own words follow the options, and must not count. */
static void read_options(struct reel_sched_scope *scope, const struct reel_meta *meta)
{
	struct reel_cursor words = reel_cursor_make(meta->features[REEL_FEATURE_CMDLINE].data,
						    meta->features[REEL_FEATURE_CMDLINE].size, meta->swap);
	reel_cursor_u32(&words);
	while (!words.failed && strcmp(reel_feature_read_string(&words), "record") != 0)
		continue;
	for (const char *word; *(word = reel_feature_read_string(&words)) == '-' && strcmp(word, "--") != 0;) {
		struct option option = parse_option(word);
		if (option.has_value && !option.value)
			option.value = reel_feature_read_string(&words);
		scope->is_cgroup |= option.letter == 'G';
		if (option.letter == 'C')
			reel_error_free(reel_ranges_parse(&scope->cpus, option.value, REEL_MAX_CPUS - 1));
	}
}

static bool inherits(const struct reel_event *event)
{
	return event && reel_attr_has(&event->attr, REEL_ATTR_INHERIT);
}

void reel_sched_scope_read(struct reel_sched_scope *scope, const struct reel_meta *meta)
{
	reel_sched_scope_release(scope);
	read_options(scope, meta);
	uint32_t available, online;
	if (reel_meta_cpus(meta, &available, &online) && reel_ranges_count(&scope->cpus) >= available)
		reel_ranges_release(&scope->cpus);
	scope->misses_cpus = scope->cpus.ranges.count;

	const struct reel_event *switches = reel_meta_match_event(meta, "sched:sched_switch");
	const struct reel_event *records = reel_sched_switch_recorder(meta);
	scope->has_children = scope->is_cgroup || inherits(records ? records : meta->events.items[0]);
	if (scope->is_cgroup && records)
		scope->tasks = REEL_SCHED_SWITCHING_TASKS;
	else if (!records && switches && !inherits(switches) && inherits(meta->events.items[0]))
		scope->tasks = REEL_SCHED_DESCRIBED_TASKS;
}

void reel_sched_scope_release(struct reel_sched_scope *scope)
{
	reel_ranges_release(&scope->cpus);
	*scope = (struct reel_sched_scope){ 0 };
}

const char *reel_sched_lacks_returns(const struct reel_meta *meta)
{
	const struct reel_event *switches = reel_meta_match_event(meta, "sched:sched_switch");
	if (!switches || reel_sched_switch_recorder(meta))
		return NULL;
	struct reel_sched_scope scope = { 0 };
	reel_sched_scope_read(&scope, meta);
	bool is_cgroup = scope.is_cgroup;
	reel_sched_scope_release(&scope);
	if (!is_cgroup && !reel_attr_has(&switches->attr, REEL_ATTR_ENABLE_ON_EXEC))
		return NULL;
	return "is of one command or cgroup and lacks switch records (perf's --switch-events), so it does not tell when "
	       "a thread gets a CPU back";
}
