#include "analysis/critical_path/phrases.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/units.h"

/** A longer chain is shortened to its first and last links. */
enum { MOST_LINKS = 3 };

struct sentence {
	const struct reel_explained_case *item;
	const struct reel_cause *cause;
	bool has_ids;
	struct reel_buffer *out;
};

void reel_phrase_party(const struct reel_party *party, struct reel_buffer *out)
{
	if (party->tid == REEL_NO_ID) {
		reel_buffer_text(out, "another task");
	} else if (!party->tid) {
		reel_buffer_text(out, "the idle task");
	} else if (*party->comm) {
		reel_escape_name(out, party->comm);
		reel_buffer_printf(out, " (%" PRIu32 ")", party->tid);
	} else {
		reel_buffer_printf(out, "thread %" PRIu32, party->tid);
	}
}

static void add_party(const struct sentence *sentence, const struct reel_party *party)
{
	if (sentence->has_ids || !party->tid || party->tid == REEL_NO_ID)
		reel_phrase_party(party, sentence->out);
	else
		reel_escape_name(sentence->out, *party->comm ? party->comm : "another thread");
}

void reel_phrase_link(const struct reel_link *link, struct reel_buffer *out)
{
	const char *what = link->waits_for;
	if (!strcmp(what, "cpu"))
		reel_buffer_text(out, "waited for a CPU held by");
	else if (!strcmp(what, "parent"))
		reel_buffer_text(out, "was yet to be started by");
	else if (!strcmp(what, "child"))
		reel_buffer_text(out, "waited for the end of");
	else if (!strcmp(what, "pipe") || !strcmp(what, "socket"))
		reel_buffer_printf(out, "waited on a %s for", what);
	else if (link->is_lock)
		reel_buffer_printf(out, "waited for a %s held by", *what ? what : "lock");
	else
		reel_buffer_text(out, "waited for");
}

static void add_object(struct reel_buffer *out, const char *before, const char *object)
{
	if (*object) {
		reel_buffer_text(out, before);
		reel_escape_name(out, object);
	}
}

void reel_phrase_chain_link(const struct reel_cause *cause, size_t index, struct reel_buffer *out)
{
	const struct reel_link *link = &cause->chain[index];
	bool is_last = index + 1 == cause->chain_length;
	reel_phrase_party(&link->waiter, out);
	reel_buffer_char(out, ' ');
	bool is_handed_on = !is_last && link->is_lock && link[1].is_relay;
	if (is_handed_on)
		reel_buffer_printf(out, "queued for a %s behind", *link->waits_for ? link->waits_for : "lock");
	else
		reel_phrase_link(link, out);
	reel_buffer_char(out, ' ');
	reel_phrase_party(!is_last			     ? &link[1].waiter :
			  cause->kind == REEL_CAUSE_DEADLOCK ? &cause->chain[cause->cycle_start].waiter :
							       &cause->party,
			  out);
	reel_buffer_text(out, *link->object ? ": " : "");
	reel_escape_name(out, link->object);
}

void reel_phrase_activity(const struct reel_cause *cause, struct reel_buffer *out)
{
	static const char *const texts[REEL_CAUSE_KINDS] = {
		[REEL_CAUSE_RUNNING] = "was running",
		[REEL_CAUSE_CPU_WAIT] = "was running",
		[REEL_CAUSE_THROTTLED] = "was throttled by the CPU quota",
		[REEL_CAUSE_TIMER] = "was sleeping",
		[REEL_CAUSE_DISK] = "waited for disk",
		[REEL_CAUSE_NETWORK] = "waited for the network",
		[REEL_CAUSE_PAGE_FAULT] = "waited for a page fault",
		[REEL_CAUSE_STOPPED] = "was stopped",
		[REEL_CAUSE_DEADLOCK] = "was deadlocked",
		[REEL_CAUSE_UNKNOWN] = "was blocked",
	};
	static const char *const before_object[REEL_CAUSE_KINDS] = { [REEL_CAUSE_THROTTLED] = " of cgroup ",
								     [REEL_CAUSE_DISK] = " ",
								     [REEL_CAUSE_NETWORK] = " peer ",
								     [REEL_CAUSE_PAGE_FAULT] = " on " };
	if (cause->kind == REEL_CAUSE_STOPPED && *cause->object) {
		reel_buffer_text(out, strcmp(cause->object, "frozen") ? "was stopped by a debugger" : "was frozen");
	} else if (cause->gap == REEL_GAP_IDLE_CPU) {
		reel_buffer_text(out, "was runnable");
	} else if (cause->gap == REEL_GAP_OWNER_GONE) {
		reel_buffer_text(out, "had exited");
	} else if (cause->gap == REEL_GAP_LOST || cause->gap == REEL_GAP_UNRECORDED ||
		   cause->gap == REEL_GAP_NO_THREAD) {
		reel_buffer_text(out, "was doing something unknown");
	} else {
		reel_buffer_text(out, texts[cause->kind]);
		if (before_object[cause->kind])
			add_object(out, before_object[cause->kind], cause->object);
	}
}

/** The next of the program's own frames from *at on, or NULL. */
static const char *next_own(struct reel_named_stack stack, size_t *at)
{
	while (*at < stack.count && !stack.frames[*at].is_own)
		++*at;
	return *at < stack.count ? stack.frames[(*at)++].name : NULL;
}

/** The innermost frames that a thread shares with the one that waits for it are a program's own way of waiting. */
static void add_place(struct reel_buffer *out, struct reel_named_stack stack, struct reel_named_stack waiter)
{
	size_t at = 0, other = 0;
	const char *innermost = next_own(stack, &at), *name = innermost;
	while (name && name == next_own(waiter, &other))
		name = next_own(stack, &at);
	if (!name) {
		at = 0;
		name = next_own(stack, &at);
	}
	if (!name)
		return;
	add_object(out, " in ", name);
	const char *caller = next_own(stack, &at);
	if (caller && strcmp(caller, "main") != 0) {
		add_object(out, " (called from ", caller);
		reel_buffer_char(out, ')');
	}
}

/** The next link from `at` on that is no thread which only queued for the lock of the link before. */
static size_t next_link(const struct reel_cause *cause, size_t at)
{
	while (at && at < cause->chain_length && cause->chain[at].is_relay && cause->chain[at - 1].is_lock)
		at++;
	return at;
}

static const struct reel_party *party_at(const struct reel_cause *cause, size_t at)
{
	return at < cause->chain_length ? &cause->chain[at].waiter : &cause->party;
}

static void add_deadlock(const struct sentence *sentence)
{
	const struct reel_cause *cause = sentence->cause;
	reel_buffer_text(sentence->out, cause->cycle_start ? "was stuck behind a deadlock: " : "was in a deadlock: ");
	for (size_t i = cause->cycle_start; i < cause->chain_length; i++) {
		if (i > cause->cycle_start + 2 * MOST_LINKS) {
			reel_buffer_printf(sentence->out, "and so on through %zu more threads",
					   cause->chain_length - i);
			break;
		}
		add_party(sentence, &cause->chain[i].waiter);
		add_place(sentence->out, cause->chain[i].waiter.stack, (struct reel_named_stack){ 0 });
		reel_buffer_char(sentence->out, ' ');
		reel_phrase_link(&cause->chain[i], sentence->out);
		reel_buffer_char(sentence->out, ' ');
		add_party(sentence, &cause->chain[i + 1 < cause->chain_length ? i + 1 : cause->cycle_start].waiter);
		if (i + 1 < cause->chain_length)
			reel_buffer_text(sentence->out, i + 2 < cause->chain_length ? ", " : ", and ");
	}
}

/** From the verb on. */
static void add_cause(const struct sentence *sentence)
{
	const struct reel_cause *cause = sentence->cause;
	struct reel_buffer *out = sentence->out;
	if (cause->kind == REEL_CAUSE_DEADLOCK) {
		add_deadlock(sentence);
		return;
	}
	size_t count = cause->chain_length;
	for (size_t at = 0, told = 0; at < count; told++) {
		size_t next = next_link(cause, at + 1);
		if (told == 1 && count - at >= MOST_LINKS) {
			next = count - !strcmp(cause->chain[count - 1].waits_for, "cpu");
			reel_buffer_printf(out, "waited, through %zu more thread%s, for", next - at - 1,
					   next - at == 2 ? "" : "s");
		} else if (cause->kind == REEL_CAUSE_CPU_WAIT && next == count &&
			   (!cause->party.tid || cause->party.tid == REEL_NO_ID)) {
			reel_buffer_text(out,
					 cause->party.tid ? "waited for a CPU" : "waited for an idle CPU to wake up");
			return;
		} else {
			reel_phrase_link(&cause->chain[at], out);
		}
		reel_buffer_char(out, ' ');
		add_party(sentence, party_at(cause, next));
		reel_buffer_text(out, ", which ");
		at = next;
	}
	reel_phrase_activity(cause, out);
	const struct reel_main_cause *main_cause = &sentence->item->main;
	bool is_main = cause == sentence->item->causes.items && main_cause->firm.count;
	bool is_wait = cause->kind != REEL_CAUSE_RUNNING && cause->kind != REEL_CAUSE_CPU_WAIT;
	add_place(out, is_main ? main_cause->firm : cause->party.stack,
		  count && is_wait ? cause->chain[count - 1].waiter.stack : (struct reel_named_stack){ 0 });
	if (is_main && sentence->has_ids && main_cause->likely.count > main_cause->firm.count)
		add_object(out, ", above all in ", main_cause->likely.frames[0].name);
	if (cause->device_user_count) {
		reel_buffer_text(out, ", while ");
		add_party(sentence, &cause->device_users->party);
		reel_buffer_text(out, " kept the device busy");
	}
	if (cause->kind == REEL_CAUSE_UNKNOWN) {
		reel_buffer_text(out, "; the cause is unknown, as ");
		reel_phrase_gap(cause, out);
	}
}

static void add_subject(const struct reel_explained_case *item, struct reel_buffer *out)
{
	const char *took = item->open_end ? "has taken" : "took";
	bool is_thread = !strcmp(item->span, "thread");
	if (is_thread || !strcmp(item->span, "stall") || !strcmp(item->span, "wait")) {
		reel_phrase_party(&item->party, out);
		took = is_thread	    ? "was followed for" :
		       item->span[0] == 's' ? (item->open_end ? "has stalled for" : "stalled for") :
					      (item->open_end ? "has waited for" : "waited for");
	} else {
		reel_escape_name(out,
				 !strcmp(item->span, "command") && *item->party.comm ? item->party.comm : item->span);
	}
	uint64_t whole = item->start + item->duration - item->true_start;
	reel_buffer_printf(out, " %s %s%s%s", took, item->open_start && whole == item->duration ? "at least " : "",
			   reel_format_duration(whole).text, item->open_end && !is_thread ? " so far" : "");
	if (whole > item->duration)
		reel_buffer_printf(out, ", of which the last %s are explained",
				   reel_format_duration(item->duration).text);
}

/** Time that is spread over many threads can outweigh the largest cause, and must not go unsaid. */
static void add_spread(const struct reel_explained_case *item, struct reel_buffer *out)
{
	static const char *const texts[REEL_CAUSE_KINDS] = {
		[REEL_CAUSE_RUNNING] = "running",	 [REEL_CAUSE_CPU_WAIT] = "waits for a CPU",
		[REEL_CAUSE_THROTTLED] = "throttling",	 [REEL_CAUSE_TIMER] = "sleeps",
		[REEL_CAUSE_DISK] = "waits for disk",	 [REEL_CAUSE_NETWORK] = "waits for the network",
		[REEL_CAUSE_PAGE_FAULT] = "page faults", [REEL_CAUSE_STOPPED] = "being stopped",
		[REEL_CAUSE_DEADLOCK] = "a deadlock",	 [REEL_CAUSE_UNKNOWN] = "unknown causes",
	};
	uint64_t sums[REEL_CAUSE_KINDS] = { 0 };
	REEL_EACH(cause, &item->causes)
		sums[cause->kind] += cause->ns;
	sums[item->causes.items->kind] -= item->main.ns;
	unsigned largest = 0;
	for (unsigned kind = 0; kind < REEL_CAUSE_KINDS; kind++)
		largest = sums[kind] > sums[largest] ? kind : largest;
	if (sums[largest] >= item->main.ns / 2 && !item->is_deadlock)
		reel_buffer_printf(out, " Another %s went to %s%s.", reel_format_duration(sums[largest]).text,
				   texts[largest],
				   largest != item->causes.items->kind ? "" :
				   largest == REEL_CAUSE_CPU_WAIT      ? " behind other threads" :
									 " in other threads");
}

/** The waits for a CPU of the thread that the largest cause is about, apart from that cause's own. */
struct crowd {
	uint64_t ns;
	size_t holders;
	const struct reel_party *first;
};

static uint32_t queued_thread(const struct reel_cause *cause)
{
	return cause->kind == REEL_CAUSE_CPU_WAIT && cause->chain_length ?
		       cause->chain[cause->chain_length - 1].waiter.tid :
		       cause->party.tid;
}

static struct crowd crowd_of(const struct reel_explained_case *item)
{
	const struct reel_cause *largest = item->causes.items;
	struct crowd crowd = { 0 };
	REEL_LOCAL(reel_table) seen = { 0 };
	REEL_EACH(cause, &item->causes) {
		if (cause->kind != REEL_CAUSE_CPU_WAIT || queued_thread(cause) != queued_thread(largest) ||
		    (largest->kind == REEL_CAUSE_CPU_WAIT && cause->party.tid == largest->party.tid))
			continue;
		crowd.ns += cause->ns;
		crowd.first = crowd.first ? crowd.first : &cause->party;
		if (reel_table_put(&seen, cause->party.tid))
			crowd.holders = seen.count;
	}
	return crowd;
}

/** For a case in which those waits together outweigh the largest cause. */
static void add_crowded(const struct reel_explained_case *item, struct crowd crowd, struct reel_buffer *out)
{
	const struct reel_cause *cause = item->causes.items;
	reel_buffer_printf(out, ". For %s it ", reel_format_duration(item->main.ns + crowd.ns).text);
	add_cause(&(struct sentence){ item, cause, true, out });
	if (cause->kind == REEL_CAUSE_CPU_WAIT) {
		reel_buffer_printf(out, ". For %s of that, the CPU was held by ", reel_format_duration(crowd.ns).text);
	} else {
		reel_buffer_printf(out, " for %s, and waited %s for a CPU, behind ",
				   reel_format_duration(item->main.ns).text, reel_format_duration(crowd.ns).text);
	}
	reel_phrase_party(crowd.first, out);
	if (crowd.holders > 1)
		reel_buffer_printf(out, " and %zu other%s", crowd.holders - 1, crowd.holders == 2 ? "" : "s");
	reel_buffer_char(out, '.');
}

void reel_phrase_summary(const struct reel_explained_case *item, struct reel_buffer *out)
{
	const struct reel_cause *cause = reel_case_headline(item);
	if (!cause)
		return;
	add_subject(item, out);
	struct crowd crowd = crowd_of(item);
	if (crowd.first && crowd.ns > item->main.ns && !item->is_deadlock && cause->kind != REEL_CAUSE_UNKNOWN &&
	    !cause->device_user_count) {
		add_crowded(item, crowd, out);
		return;
	}
	reel_buffer_printf(out, ". For %s it ",
			   reel_format_duration(cause == item->causes.items ? item->main.ns : cause->ns).text);
	add_cause(&(struct sentence){ item, cause, true, out });
	reel_buffer_char(out, '.');
	add_spread(item, out);
}

void reel_phrase_group(const struct reel_cause_group *group, struct reel_buffer *out)
{
	const struct reel_explained_case *item = group->example;
	bool is_thread = !strcmp(item->span, "stall") || !strcmp(item->span, "wait") || !strcmp(item->span, "thread");
	reel_escape_name(out, is_thread && *item->party.comm ? item->party.comm : item->span);
	reel_buffer_char(out, ' ');
	add_cause(&(struct sentence){ item, item->causes.items, false, out });
	reel_buffer_char(out, '.');
}

enum reel_gap reel_cause_gap(const struct reel_cause *cause)
{
	bool needs_stack = cause->party.tid && cause->kind != REEL_CAUSE_THROTTLED && cause->kind != REEL_CAUSE_STOPPED;
	return cause->gap ? cause->gap : needs_stack && !cause->party.stack.count ? REEL_GAP_NO_STACK : REEL_GAP_NONE;
}

void reel_phrase_gap(const struct reel_cause *cause, struct reel_buffer *out)
{
	static const char *const texts[REEL_GAPS] = {
		[REEL_GAP_NONE] = "",
		[REEL_GAP_LOST] = "events were lost",
		[REEL_GAP_UNRECORDED] = "the recording does not show that thread then",
		[REEL_GAP_NO_WAKER] = "the recording does not show what ended the wait",
		[REEL_GAP_UNFINISHED] = "the wait had not ended, and names no owner",
		[REEL_GAP_NO_THREAD] = "any of that process's threads may be the owner",
		[REEL_GAP_OWNER_GONE] = "the owner is gone",
		[REEL_GAP_IDLE_CPU] = "its CPU was idle, which a CPU quota or a hypervisor can cause",
		[REEL_GAP_NO_HOLDER] = "the recording does not show who held the CPU",
		[REEL_GAP_SOFTIRQ] = "the recording does not show whether the packet came from this machine",
		[REEL_GAP_NO_STACK] = "the recording has no stack of that thread then",
		[REEL_GAP_NO_BLOCK_EVENTS] = "the recording does not show who else used the device",
		[REEL_GAP_TOO_DEEP] = "the chain is longer than 2,000 threads",
	};
	reel_buffer_text(out, texts[reel_cause_gap(cause)]);
}

void reel_phrase_remedy(const struct reel_explained_case *item, const struct reel_cause *cause, struct reel_buffer *out)
{
	enum reel_gap gap = reel_cause_gap(cause);
	if (gap == REEL_GAP_NONE || gap == REEL_GAP_OWNER_GONE || gap == REEL_GAP_TOO_DEEP)
		return;
	// Only root sees wake-ups, and the switches of other users' tasks.
	reel_buffer_text(out, "sudo perfreel record --explain");
	if (gap == REEL_GAP_LOST)
		reel_buffer_text(out, " -m 16M");
	if (gap == REEL_GAP_NO_BLOCK_EVENTS)
		reel_buffer_text(out, " --span block");
	if (gap == REEL_GAP_UNFINISHED || gap == REEL_GAP_NO_THREAD)
		reel_buffer_text(out, " --window 30s --trigger 'stall > 100ms' --max-wait 5m");
	uint32_t own = item->party.pid, other = cause->party.pid == REEL_NO_ID ? cause->party.tid : cause->party.pid;
	bool has_other = other && other != REEL_NO_ID && other != own;
	if (own == REEL_NO_ID || (has_other && !strcmp(item->span, "command")))
		reel_buffer_text(out, " -a");
	else if (!strcmp(item->span, "command"))
		reel_buffer_text(out, " -- COMMAND");
	else if (has_other)
		reel_buffer_printf(out, " -p %" PRIu32 ",%" PRIu32, own, other);
	else
		reel_buffer_printf(out, " -p %" PRIu32, own);
}
