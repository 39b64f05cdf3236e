#include "triggers/trigger_firing.h"

#include <inttypes.h>

#include "triggers/trigger_hook.h"

enum { MAX_PENDING = 64 };

/** A snapshot that has been asked for and is not complete. */
struct pending {
	struct reel_firings *firings; // Borrowed.
	const struct reel_gate *gate; // Borrowed.
	struct reel_firing firing;
	char *text, *detail; // Owned; the cause's.
	uint64_t ticket;
	uint64_t earliest_end, latest_end, end;
	uint64_t wait;	  // For each span, from when it passed the threshold.
	bool awaits_span; // The one that fired is open, so the cause still changes.
	bool is_end_open; // The end can still move.
	bool has_news;	  // A span has ended since the end was last moved.
};

struct reel_firings {
	struct reel_recorder *recorder;	      // Borrowed.
	const struct reel_observer *observer; // Borrowed.
	struct reel_firing_options options;
	uint64_t window;
	struct reel_hourly_cap cap;
	bool has_told_of_cap;
	REEL_VEC(struct pending *) pending; // Owned.
	struct reel_snapshot_hook hook;
	bool has_just_saved; // The file that the recorder announces next is one of ours.
};

static uint64_t or_default(uint64_t setting, uint64_t fallback)
{
	return setting == REEL_UNSET ? fallback : setting;
}

static void pending_free(struct pending *pending)
{
	if (!pending)
		return;
	free(pending->text);
	free(pending->detail);
	free(pending);
}
REEL_DEFINE_AUTO(pending)

/* Limits */

struct reel_gate reel_firings_gate(const struct reel_firings *firings, const char *rule, bool only_if_asked)
{
	return (struct reel_gate){
		.rule = rule,
		.cooldown.length = or_default(firings->options.cooldown, only_if_asked ? 0 : REEL_DEFAULT_COOLDOWN),
		.is_capped = !only_if_asked || firings->options.per_hour != REEL_UNSET,
	};
}

bool reel_firings_admit(struct reel_firings *firings, struct reel_gate *gate, uint64_t time)
{
	gate->fired++;
	if (firings->pending.count >= MAX_PENDING) {
		gate->backlogged++;
		return false;
	}
	enum reel_firing_decision verdict =
		reel_limits_admit(&gate->cooldown, gate->is_capped ? &firings->cap : NULL, time);
	gate->cooled += verdict == REEL_COOLING_DOWN;
	gate->capped += verdict == REEL_CAPPED;
	if (verdict == REEL_CAPPED && !firings->has_told_of_cap) {
		firings->has_told_of_cap = true;
		reel_note(firings->observer,
			  "triggers took %" PRIu64
			  " snapshots within an hour, so more are held back; see --max-per-hour",
			  firings->cap.limit);
	}
	return verdict == REEL_ADMITTED;
}

/* Finished files */

static void run_hook(struct reel_firings *firings, const struct reel_saved *saved, const struct reel_fact *cause)
{
	if ((!firings->hook.command && !firings->hook.prepare) || !saved->path)
		return;
	struct reel_hook_run run = { .hook = &firings->hook };
	reel_hook_describe_cause(cause, &run.variables);
	reel_recorder_report(firings->recorder, reel_saved_add_run(saved, run));
}

static void on_own_file(void *context, const struct reel_saved *saved)
{
	REEL_AUTO(pending) pending = context;
	struct reel_firings *firings = pending->firings;
	REEL_EACH(place, &firings->pending)
		if (*place == pending)
			*place = firings->pending.items[--firings->pending.count];
	firings->has_just_saved = true;
	run_hook(firings, saved, &pending->firing.cause);
	if (pending->firing.done)
		pending->firing.done(pending->firing.context, saved);
}

static void on_any_file(void *context, const struct reel_saved *saved)
{
	struct reel_firings *firings = context;
	if (!firings->has_just_saved && saved->kind == REEL_SAVED_SNAPSHOT)
		run_hook(firings, saved, NULL);
	firings->has_just_saved = false;
}

/* Asking */

static struct reel_error *encode_cause(const struct pending *pending, struct reel_buffer *record)
{
	REEL_TRY_ALLOC(
		reel_fact_encode(reel_recorder_meta(pending->firings->recorder), &pending->firing.cause, record));
	return NULL;
}

static void plan_end(const struct reel_firings *firings, struct pending *pending)
{
	const struct reel_firing_options *options = &firings->options;
	const struct reel_fact *cause = &pending->firing.cause;
	uint64_t after = or_default(pending->firing.after, options->after);
	// A range leaves out its end, and the cause must be in it.
	uint64_t next = cause->time + 1;
	pending->end = pending->earliest_end = reel_add_saturating(next, or_default(after, 0));
	if (cause->kind != REEL_FACT_SPAN)
		return;
	pending->wait = or_default(options->max_wait, after == REEL_UNSET ? REEL_DEFAULT_MAX_WAIT : 0);
	pending->end = pending->latest_end = REEL_MAX(pending->end, reel_add_saturating(next, pending->wait));
	pending->awaits_span = cause->is_open;
	pending->is_end_open = pending->has_news = true; // on_stage comes next, and sees all spans of this batch.
}

static void announce(const struct reel_firings *firings, const struct reel_fact *cause)
{
	if (cause->kind == REEL_FACT_SIGNAL || cause->kind == REEL_FACT_CONTROL)
		return;
	REEL_LOCAL(reel_buffer) line = { 0 };
	reel_fact_print(cause, &line);
	reel_note(firings->observer, "triggered by %s", reel_buffer_string(&line));
}

struct reel_error *reel_firings_save(struct reel_firings *firings, struct reel_gate *gate,
				     const struct reel_firing *firing)
{
	REEL_AUTO(pending) pending = malloc(sizeof *pending);
	REEL_TRY_ALLOC(pending);
	*pending = (struct pending){ .firings = firings, .gate = gate, .firing = *firing };
	struct reel_fact *cause = &pending->firing.cause;
	cause->text = pending->text = strdup(gate->rule);
	cause->detail = pending->detail = strdup(cause->detail ? cause->detail : "");
	REEL_TRY_ALLOC(pending->text && pending->detail);
	REEL_TRY_ALLOC(reel_vec_reserve(&firings->pending, firings->pending.count + 1));
	cause->held_back = reel_gate_held_back(gate) - gate->held_back_before;
	plan_end(firings, pending);

	REEL_LOCAL(reel_buffer) record = { 0 };
	if (!firing->is_unstored)
		REEL_TRY(encode_cause(pending, &record));
	struct reel_snapshot_request request = {
		.range = { .start = cause->time > firings->window ? cause->time - firings->window : 1,
			   .end = pending->end },
		.records = reel_buffer_bytes(&record),
		.done = on_own_file,
		.context = pending,
	};
	REEL_TRY(reel_recorder_snapshot(firings->recorder, &request, &pending->ticket));
	gate->held_back_before += cause->held_back;
	announce(firings, cause);
	firings->pending.items[firings->pending.count++] = REEL_TAKE(pending);
	return NULL;
}

/* Waiting for spans */

static void update_span(struct pending *pending, uint64_t until, bool is_open)
{
	struct reel_fact *cause = &pending->firing.cause;
	cause->is_open = is_open || until >= pending->latest_end;
	cause->value = REEL_MAX(cause->value,
				reel_sub_saturating(REEL_MIN(until, pending->latest_end), pending->firing.span_start));
	REEL_LOCAL(reel_buffer) record = { 0 };
	REEL_AUTO(reel_error) error = encode_cause(pending, &record);
	// On failure the file keeps its earlier cause, which was true when it was written.
	if (!error)
		reel_error_free(
			reel_recorder_amend(pending->firings->recorder, pending->ticket, reel_buffer_bytes(&record)));
}

void reel_firings_span_ended(struct reel_firings *firings, const struct reel_gate *gate, uint64_t span, uint64_t end,
			     bool is_open)
{
	REEL_EACH(place, &firings->pending) {
		struct pending *pending = *place;
		pending->has_news |= pending->gate == gate;
		if (!pending->awaits_span || pending->gate != gate || pending->firing.span != span)
			continue;
		pending->awaits_span = false;
		update_span(pending, end, is_open);
	}
}

/** The span that fired may have held up others, which end later. Their own firings fall into the cooldown. */
static void wait_for_slow_spans(const struct reel_firings *firings, struct pending *pending, uint64_t watermark)
{
	uint64_t end = watermark;
	if (pending->gate->timed_out_passed)
		end = REEL_MAX(end, reel_add_saturating(pending->gate->timed_out_passed + 1, pending->wait));
	REEL_EACH_ENTRY(span, &pending->gate->slow_spans)
		end = REEL_MAX(end, reel_add_saturating(span->value.number + 1, pending->wait));
	pending->end = REEL_MAX(pending->earliest_end, REEL_MIN(end, pending->latest_end));
	pending->is_end_open = watermark < pending->end;
	pending->has_news = false;
	reel_recorder_move_end(firings->recorder, pending->ticket, pending->end);
}

static struct reel_error *on_stage(void *context, struct reel_batch *batch)
{
	struct reel_firings *firings = context;
	REEL_EACH(place, &firings->pending) {
		struct pending *pending = *place;
		if (pending->awaits_span) {
			update_span(pending, batch->watermark, true);
			pending->awaits_span = batch->watermark < pending->latest_end;
		}
		if (pending->is_end_open && (pending->has_news || batch->watermark >= pending->end))
			wait_for_slow_spans(firings, pending, batch->watermark);
	}
	return NULL;
}

struct reel_error *reel_firings_new(struct reel_recorder *recorder, const struct reel_recorder_settings *settings,
				    const struct reel_firing_options *options, struct reel_firings **firings)
{
	REEL_TRY_ALLOC(*firings = malloc(sizeof **firings));
	**firings = (struct reel_firings){
		.recorder = recorder,
		.observer = settings->observer,
		.options = *options,
		.window = settings->window,
		.cap.limit = or_default(options->per_hour, REEL_DEFAULT_PER_HOUR),
		.hook = { .prepare = options->prepare,
			  .context = options->prepare_context,
			  .command = options->on_snapshot },
	};
	struct reel_recorder_hook hook = {
		.context = *firings, .stage = on_stage, .tasks_only = true, .saved = on_any_file
	};
	return reel_recorder_add_hook(recorder, &hook);
}

uint64_t reel_firings_hook_failures(const struct reel_firings *firings)
{
	return atomic_load(&firings->hook.failures);
}

void reel_firings_free(struct reel_firings *firings)
{
	if (!firings)
		return;
	REEL_EACH(pending, &firings->pending)
		pending_free(*pending);
	reel_vec_release(&firings->pending);
	reel_hourly_cap_release(&firings->cap);
	free(firings);
}
