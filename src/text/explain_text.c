#include "text/explain_text.h"

#include <inttypes.h>

#include "analysis/critical_path/phrases.h"
#include "base/escape.h"
#include "base/units.h"

enum { MOST_CAUSES = 8, MOST_FRAMES = 8, MOST_LINKS = 12, LINE_WIDTH = 100 };
/** Causes below one part in this many of their case are summed into one line for each kind. */
enum { SMALLEST_SHARE = 100 };
enum { STACK_INDENT = 31 };

static unsigned percent(uint64_t part, uint64_t whole)
{
	return whole ? (unsigned)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

/** Frames that every wait has: the scheduler, the entry to the kernel, and the start of a process or a thread. */
static bool is_in_every_wait(const char *name)
{
	static const char *const prefixes[] = { "perf_trace_",	 "finish_task_switch", "do_syscall_",
						"entry_SYSCALL", "x64_sys_call",       "el0_svc",
						"el0t_",	 "do_el0_svc",	       "invoke_syscall",
						"__libc_start_", "start_thread" };
	for (size_t i = 0; i < REEL_COUNT(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return strstr(name, "schedule");
}

/** The program's own frames, innermost first, and in brackets what the innermost called. */
static void add_stack(struct reel_buffer *out, struct reel_named_stack stack, size_t indent)
{
	size_t first = 0, shown = 0;
	while (first < stack.count && !stack.frames[first].is_own)
		first++;
	bool has_own = first < stack.count;
	size_t line = out->size;
	for (size_t i = has_own ? first : 0; i < stack.count && shown <= MOST_FRAMES; i++) {
		const char *name = stack.frames[i].name;
		if (has_own ? !stack.frames[i].is_own : is_in_every_wait(name) || !strcmp(name, "[unknown]"))
			continue;
		if (shown && out->size - line + strlen(name) > LINE_WIDTH) {
			reel_buffer_char(out, '\n');
			line = out->size;
		}
		reel_buffer_fill(out, ' ', out->size == line ? indent : 1);
		reel_buffer_text(out, shown ? "< " : "");
		reel_escape_name(out, shown++ == MOST_FRAMES ? "..." : name);
		if (i == first && i && strcmp(stack.frames[i - 1].name, "[unknown]") != 0) {
			reel_buffer_text(out, " [");
			reel_escape_name(out, stack.frames[i - 1].name);
			reel_buffer_char(out, ']');
		}
	}
	if (shown)
		reel_buffer_char(out, '\n');
}

static void add_usual(const struct reel_explained_case *item, struct reel_buffer *out)
{
	const struct reel_usual *usual = &item->usual;
	uint64_t own[REEL_CAUSE_KINDS] = { 0 }, total = 0;
	REEL_EACH(cause, &item->causes)
		own[cause->kind] += cause->ns;
	unsigned largest = 0, grown = 0;
	for (unsigned kind = 0; kind < REEL_CAUSE_KINDS; kind++) {
		total += usual->ns[kind];
		largest = usual->ns[kind] > usual->ns[largest] ? kind : largest;
		if (reel_sub_saturating(own[kind], usual->ns[kind]) > reel_sub_saturating(own[grown], usual->ns[grown]))
			grown = kind;
	}
	reel_buffer_printf(out, "  Usually  %s (the median of %s)", reel_format_duration(usual->median).text,
			   reel_format_count(usual->count).text);
	if (total)
		reel_buffer_printf(out, ", %u%% of it %s. Here, %s takes %s instead of %s.",
				   percent(usual->ns[largest], total), reel_cause_kind_name(largest),
				   reel_cause_kind_name(grown), reel_format_duration(own[grown]).text,
				   reel_format_duration(usual->ns[grown]).text);
	reel_buffer_char(out, '\n');
}

static void add_facts(const struct reel_explained_case *item, struct reel_buffer *out)
{
	reel_buffer_text(out, "\n  Thread   ");
	reel_phrase_party(&item->party, out);
	if (item->party.pid != REEL_NO_ID && item->party.pid != item->party.tid)
		reel_buffer_printf(out, " of process %" PRIu32, item->party.pid);
	reel_buffer_text(out, "\n  When     ");
	if (item->wall_start)
		reel_buffer_printf(out, "%.23sZ  ", reel_format_wall(item->wall_start).text);
	reel_buffer_printf(out, "--time %s,%s\n", reel_format_seconds(item->start).text,
			   reel_format_seconds(item->start + item->duration).text);
	for (size_t i = 0; i < item->field_count; i++) {
		reel_buffer_text(out, i ? "           " : "  With     ");
		reel_escape_name(out, item->fields[i].name);
		reel_buffer_text(out, " = ");
		reel_escape_name(out, item->fields[i].text);
		reel_buffer_char(out, '\n');
	}
	if (item->usual.count)
		add_usual(item, out);
}

static void add_cause(const struct reel_explained_case *item, const struct reel_cause *cause, struct reel_buffer *out)
{
	reel_buffer_printf(out, "  %9s %4u%%  %-11s ", reel_format_duration(cause->ns).text,
			   percent(cause->ns, item->duration), reel_cause_kind_name(cause->kind));
	reel_buffer_text(out, cause->kind == REEL_CAUSE_CPU_WAIT ? " behind " : " ");
	reel_phrase_party(&cause->party, out);
	const char *const details[] = { cause->object, cause->path };
	for (size_t i = 0; i < REEL_COUNT(details); i++) {
		reel_buffer_text(out, *details[i] ? ", " : "");
		reel_escape_name(out, details[i]);
	}
	if (cause->kind == REEL_CAUSE_UNKNOWN) {
		reel_buffer_text(out, ": ");
		reel_phrase_gap(cause, out);
	}
	reel_buffer_char(out, '\n');
	add_stack(out, cause->party.stack, STACK_INDENT + 2);
	for (size_t i = 0; i < cause->device_user_count; i++) {
		const struct reel_device_user *user = &cause->device_users[i];
		reel_buffer_printf(out, "%*sthe device also served ", STACK_INDENT, "");
		reel_phrase_party(&user->party, out);
		reel_buffer_printf(out, ": %s in %s requests\n", reel_format_size(user->bytes).text,
				   reel_format_count(user->requests).text);
	}
}

static void add_causes(const struct reel_explained_case *item, struct reel_buffer *out)
{
	reel_buffer_text(out, "\nCauses\n");
	uint64_t rest[REEL_CAUSE_KINDS] = { 0 };
	size_t counts[REEL_CAUSE_KINDS] = { 0 };
	for (size_t i = 0; i < item->causes.count; i++) {
		const struct reel_cause *cause = &item->causes.items[i];
		if (!i || (i < MOST_CAUSES && cause->ns >= item->duration / SMALLEST_SHARE)) {
			add_cause(item, cause, out);
		} else {
			rest[cause->kind] += cause->ns;
			counts[cause->kind]++;
		}
	}
	for (;;) {
		unsigned kind = 0;
		for (unsigned other = 1; other < REEL_CAUSE_KINDS; other++)
			kind = rest[other] > rest[kind] ? other : kind;
		if (!rest[kind])
			return;
		reel_buffer_printf(out, "  %9s %4u%%  %-11s  %zu smaller\n", reel_format_duration(rest[kind]).text,
				   percent(rest[kind], item->duration), reel_cause_kind_name(kind), counts[kind]);
		rest[kind] = 0;
	}
}

static void add_chain(const struct reel_cause *cause, struct reel_buffer *out)
{
	enum { INDENT = 6 };
	if (!cause->chain_length || (cause->chain_length == 1 && cause->kind == REEL_CAUSE_CPU_WAIT))
		return;
	reel_buffer_text(out, "\nChain\n");
	for (size_t i = 0; i < cause->chain_length; i++) {
		if (i == MOST_LINKS / 2 && cause->chain_length > MOST_LINKS) {
			reel_buffer_printf(out, "  ... %zu more threads\n", cause->chain_length - MOST_LINKS);
			i = cause->chain_length - MOST_LINKS / 2;
		}
		reel_buffer_text(out, "  ");
		reel_phrase_chain_link(cause, i, out);
		reel_buffer_char(out, '\n');
		add_stack(out, cause->chain[i].waiter.stack, INDENT);
	}
	if (cause->kind == REEL_CAUSE_DEADLOCK)
		return;
	reel_buffer_text(out, "  ");
	reel_phrase_party(&cause->party, out);
	reel_buffer_char(out, ' ');
	reel_phrase_activity(cause, out);
	reel_buffer_char(out, '\n');
	add_stack(out, cause->party.stack, INDENT);
}

/** For each kind of gap that touches a tenth of the case. A neighbour's stack matters only if it is the main cause. */
static void add_remedies(const struct reel_explained_case *item, struct reel_buffer *out)
{
	bool is_told[REEL_GAPS] = { [REEL_GAP_NONE] = true };
	REEL_EACH(cause, &item->causes) {
		enum reel_gap gap = reel_cause_gap(cause);
		bool is_minor = cause->ns < item->duration / 10 ||
				(gap == REEL_GAP_NO_STACK && cause->kind == REEL_CAUSE_CPU_WAIT);
		if (is_told[gap] || (is_minor && cause != item->causes.items))
			continue;
		is_told[gap] = true;
		REEL_LOCAL(reel_buffer) remedy = { 0 };
		reel_phrase_remedy(item, cause, &remedy);
		out->failed |= remedy.failed;
		if (!remedy.size)
			continue;
		reel_buffer_printf(out, "\nFor %s of ", reel_format_duration(cause->ns).text);
		reel_phrase_party(cause->party.tid == REEL_NO_ID ? &item->party : &cause->party, out);
		reel_buffer_text(out, ", ");
		reel_phrase_gap(cause, out);
		reel_buffer_printf(out, ". This would have told:\n  %s\n", reel_buffer_string(&remedy));
	}
}

static void add_case(const struct reel_explained_case *item, struct reel_buffer *out)
{
	reel_buffer_printf(out, "%s\n", item->summary);
	add_facts(item, out);
	add_causes(item, out);
	add_chain(reel_case_headline(item), out);
	add_remedies(item, out);
}

static void add_group(const struct reel_cause_group *group, struct reel_buffer *out)
{
	const struct reel_explained_case *example = group->example;
	reel_buffer_printf(out, "\n%" PRIu64 " x %s: ", group->count,
			   reel_cause_kind_name(example->causes.items[0].kind));
	reel_phrase_group(group, out);
	reel_buffer_printf(out, "\n  Time     %s", reel_format_duration(group->total).text);
	if (group->count > 1)
		reel_buffer_printf(out, " in all, from %s to %s each", reel_format_duration(group->shortest).text,
				   reel_format_duration(example->duration).text);
	if (group->first_wall)
		reel_buffer_printf(out, "\n  When     %.19sZ", reel_format_wall(group->first_wall).text);
	if (group->last_wall > group->first_wall)
		reel_buffer_printf(out, " to %.19sZ", reel_format_wall(group->last_wall).text);
	reel_buffer_printf(out, "\n  Example  %s\n           perfreel explain ", example->summary);
	REEL_LOCAL(reel_buffer) word = { 0 };
	reel_escape_shell(&word, example->file);
	out->failed |= word.failed;
	reel_escape_name(out, reel_buffer_string(&word));
	reel_buffer_char(out, '\n');
	add_stack(out, example->causes.items[0].party.stack, strlen("  Example  "));
}

/** Whether the case's thread is in the cycle of an earlier case. A deadlock never ends, so it is the same one. */
static bool is_in_told_deadlock(const struct reel_explanation *explanation, const struct reel_explained_case *item)
{
	for (const struct reel_explained_case *told = explanation->cases.items; item->is_deadlock && told < item;
	     told++) {
		const struct reel_cause *cause = reel_case_headline(told);
		for (size_t i = cause->cycle_start; told->is_deadlock && i < cause->chain_length; i++)
			if (cause->chain[i].waiter.tid == item->party.tid && !item->field_count)
				return true;
	}
	return false;
}

void reel_explanation_print(const struct reel_explanation *explanation, struct reel_buffer *out)
{
	if (!explanation->cases.count) {
		reel_buffer_text(out, "Nothing to explain: no span or wait matches.\n");
	} else if (explanation->file_count > 1) {
		const struct reel_cause_group *first = explanation->groups.items;
		reel_buffer_printf(out, "In %" PRIu64 " of %zu cases, from %zu recordings, ", first->count,
				   explanation->cases.count, explanation->file_count);
		reel_phrase_group(first, out);
		reel_buffer_char(out, '\n');
		REEL_EACH(group, &explanation->groups)
			add_group(group, out);
	} else {
		REEL_EACH(item, &explanation->cases) {
			if (is_in_told_deadlock(explanation, item))
				continue;
			reel_buffer_text(out, item == explanation->cases.items ? "" : "\n----\n\n");
			add_case(item, out);
		}
	}
}
