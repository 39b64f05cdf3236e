#include "spans/span_needs.h"

#include "base/escape.h"
#include "base/suggest.h"
#include "spans/span_loop.h"

/** Like reel_span_need, with a borrowed name. */
struct wish {
	const char *event, *task_field, *without;
	bool cpu_wide, stack, stack_if_asked, only_loop_calls;
};

static struct reel_error *add(struct reel_span_needs *needs, struct wish wish)
{
	REEL_EACH(need, &needs->events) {
		if (strcmp(need->event, wish.event) != 0)
			continue;
		if (wish.cpu_wide)
			need->task_field = need->cpu_wide && !need->task_field ? NULL : wish.task_field;
		need->cpu_wide |= wish.cpu_wide;
		need->stack |= wish.stack;
		need->only_loop_calls &= wish.only_loop_calls;
		need->stack_if_asked |= wish.stack_if_asked;
		need->without = need->without ? wish.without : NULL;
		return NULL;
	}
	REEL_TRY_ALLOC(reel_vec_reserve(&needs->events, needs->events.count + 1));
	char *event = strdup(wish.event);
	REEL_TRY_ALLOC(event);
	needs->events.items[needs->events.count++] = (struct reel_span_need){
		.event = event,
		.cpu_wide = wish.cpu_wide,
		.stack = wish.stack,
		.stack_if_asked = wish.stack_if_asked,
		.only_loop_calls = wish.only_loop_calls,
		.task_field = wish.task_field,
		.without = wish.without,
	};
	return NULL;
}

/** The field by which a scheduler event, hit by one task, is keyed to another. */
static const char *other_task_field(const struct reel_span_side *side)
{
	if (!side->event || !strstr(side->event, "sched_"))
		return NULL;
	if (reel_span_side_has_key(side, "next_pid"))
		return "next_pid";
	return reel_span_side_has_key(side, "pid") ? "pid" : NULL;
}

bool reel_span_side_is_foreign(const struct reel_span_definition *definition, const struct reel_span_side *side)
{
	if (definition->flavor == REEL_SPAN_BLOCK)
		return side != &definition->claim;
	if (definition->flavor != REEL_SPAN_GENERAL || side != &definition->pairs[0].end || !side->event)
		return false;
	if (reel_probe_kind_of_text(side->event) || !strchr(side->event, ':') || strstr(side->event, "syscalls:") ||
	    other_task_field(side))
		return false;
	// A request that is known by its own fields can end wherever its interrupt or its worker runs.
	return side->key_count && !reel_span_side_has_key(side, "@tid") && !reel_span_side_has_key(side, "@pid") &&
	       !reel_span_side_has_key(side, "@cpu");
}

static struct reel_error *add_side(struct reel_span_needs *needs, const struct reel_span_definition *definition,
				   const struct reel_span_side *side, struct wish wish)
{
	if (!side->event)
		return NULL;
	wish.event = side->typed;
	const char *name;
	for (size_t i = 0; side->condition && (name = reel_expr_name(side->condition, i)); i++)
		wish.stack |= !strcmp(name, "@stack");
	wish.task_field = other_task_field(side);
	wish.cpu_wide = wish.task_field || reel_span_side_is_foreign(definition, side);
	return add(needs, wish);
}

/** A file that neither throws nor calls longjmp has no such event. */
static struct reel_error *add_unwinding(struct reel_span_needs *needs, const struct reel_span_pair *pair)
{
	enum reel_probe_kind start = reel_probe_kind_of_text(pair->start.event),
			     end = reel_probe_kind_of_text(pair->end.event);
	if (!(start == REEL_UPROBE && end == REEL_URETPROBE) && !(start == REEL_USDT && end == REEL_USDT))
		return NULL;
	const char *path = strchr(pair->start.event, ':') + 1;
	REEL_LOCAL(reel_buffer) event = { 0 };
	reel_buffer_printf(&event, "%s:%.*s", reel_probe_kind_name(REEL_UNWIND), (int)strcspn(path, ":"), path);
	REEL_TRY(reel_buffer_check(&event));
	return add(needs, (struct wish){ .event = reel_buffer_string(&event), .without = "" });
}

static struct reel_error *add_pairs(struct reel_span_needs *needs, const struct reel_span_definition *definition)
{
	// A stack for each system call or interrupt costs more than the call itself, so those are left to -g.
	bool stack = definition->flavor == REEL_SPAN_GENERAL || definition->flavor == REEL_SPAN_BLOCK;
	for (size_t i = 0; i < definition->pair_count; i++) {
		REEL_TRY(add_side(needs, definition, &definition->pairs[i].start,
				  (struct wish){ .stack = stack, .stack_if_asked = true }));
		REEL_TRY(add_side(needs, definition, &definition->pairs[i].end, (struct wish){ 0 }));
		needs->sample_stacks |= !definition->pairs[i].start.event;
	}
	if (reel_span_nests_in_thread(definition))
		REEL_TRY(add_unwinding(needs, &definition->pairs[0]));
	return add_side(needs, definition, &definition->claim,
			(struct wish){ .stack = true, .without = "requests that a worker issues count as its own" });
}

static struct reel_error *add_stats(struct reel_span_needs *needs)
{
	static const char *const events[] = { "sched:sched_stat_sleep", "sched:sched_stat_blocked",
					      "sched:sched_stat_iowait" };
	REEL_TRY(add(needs, (struct wish){ .event = "sched:sched_switch", .stack = true }));
	for (size_t i = 0; i < REEL_COUNT(events); i++)
		REEL_TRY(add(needs,
			     (struct wish){ .event = events[i],
					    .cpu_wide = true,
					    .task_field = "pid",
					    .without = "sched-stat needs a kernel with schedstats; offcpu does not" }));
	return NULL;
}

struct reel_error *reel_span_needs_add(struct reel_span_needs *needs, const struct reel_span_definition *definition,
				       bool system_wide)
{
	struct wish leaving = { .event = "sched:sched_switch", .stack = true };
	struct wish waking = { .event = "sched:sched_waking", .cpu_wide = true, .task_field = "pid", .stack = true };
	switch (definition->flavor) {
	case REEL_SPAN_STAT:
		return add_stats(needs);
	case REEL_SPAN_OFFCPU:
		leaving.without = system_wide ? NULL : "offcpu has stacks only for long waits";
		waking.without = "offcpu cannot tell who woke a thread";
		needs->first_waits = needs->wait_stacks = true;
		break;
	case REEL_SPAN_STALL:
		leaving.stack = waking.stack = false;
		leaving.without = system_wide ? NULL : "";
		waking.without = "stall misses the waits for a CPU that follow a wake-up";
		needs->wait_kinds = true;
		break;
	case REEL_SPAN_LOOP:
		REEL_TRY(add(needs, (struct wish){ .event = REEL_LOOP_START_EVENT, .only_loop_calls = true }));
		return add(needs, (struct wish){ .event = REEL_LOOP_END_EVENT, .only_loop_calls = true });
	case REEL_SPAN_WAKEUP:
		break;
	default:
		needs->first_waits |= definition->flavor == REEL_SPAN_SYSCALL;
		return add_pairs(needs, definition);
	}
	// sched_switch runs as the task that leaves, so a process's own events never see it return.
	needs->switch_records |= !system_wide;
	REEL_TRY(add(needs, leaving));
	return add(needs, waking);
}

struct reel_error *reel_spans_needs(const char *const *definitions, size_t count, bool system_wide,
				    struct reel_span_needs *needs)
{
	REEL_LOCAL(reel_span_definitions) parsed = { 0 };
	REEL_TRY(reel_span_definitions_parse(definitions, count, &parsed));
	REEL_EACH(definition, &parsed) {
		if (definition->is_reference)
			return reel_span_unknown(definition->name, NULL);
		REEL_TRY(reel_span_needs_add(needs, definition, system_wide));
	}
	return NULL;
}

void reel_span_needs_release(struct reel_span_needs *needs)
{
	REEL_EACH(need, &needs->events)
		free(need->event);
	reel_vec_release(&needs->events);
}

/** perf's command for the same events, unless it would need a probe set up first. */
static void suggest_perf(const struct reel_span_needs *needs, struct reel_buffer *out)
{
	REEL_EACH(need, &needs->events)
		if (reel_probe_kind_of_text(need->event))
			return;
	if (!needs->events.count)
		return;
	reel_buffer_text(out, ", or: perf record -a -g");
	REEL_EACH(need, &needs->events) {
		reel_buffer_text(out, " -e ");
		reel_escape_shell(out, need->event);
	}
	reel_buffer_text(out, " -- COMMAND");
}

struct reel_error *reel_span_suggest_recording(struct reel_error *cause, const struct reel_span_definition *definition,
					       const char *text)
{
	REEL_LOCAL(reel_span_needs) needs = { 0 };
	REEL_LOCAL(reel_buffer) command = { 0 };
	REEL_AUTO(reel_error) failure = reel_span_needs_add(&needs, definition, true);
	reel_buffer_text(&command, definition->flavor == REEL_SPAN_IRQ ? "perfreel record -a" : "perfreel record");
	reel_buffer_text(&command, " --span ");
	reel_escape_shell(&command, text);
	reel_buffer_text(&command, " -- COMMAND");
	if (!failure)
		suggest_perf(&needs, &command);
	return reel_error_remedy(cause, "record with: %s", reel_buffer_string(&command));
}

struct reel_error *reel_span_unknown(const char *name, const struct reel_meta *meta)
{
	struct reel_suggestion suggestion = { .word = name };
	REEL_LOCAL(reel_buffer) presets = { 0 };
	for (size_t i = 0; reel_span_preset_name(i); i++) {
		reel_suggestion_offer(&suggestion, reel_span_preset_name(i));
		reel_buffer_printf(&presets, "%s%s", i ? ", " : "", reel_span_preset_name(i));
	}
	for (size_t i = 0; meta && i < meta->events.count; i++)
		if (reel_span_role(meta->events.items[i]) == REEL_ROLE_SPAN)
			reel_suggestion_offer(&suggestion, reel_span_name(meta->events.items[i]));
	struct reel_error *error = reel_error_new(REEL_ERR_USAGE, "no span is named %s", name);
	if (suggestion.best)
		return reel_error_remedy(error, "did you mean %s?", suggestion.best);
	return reel_error_remedy(error, "use a preset (%s), or define it as '%s = START -> END'",
				 reel_buffer_string(&presets), name);
}
