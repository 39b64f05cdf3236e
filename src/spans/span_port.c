/* Ties definitions to the events of one file, and declares the events that their spans go to. */
#include "base/suggest.h"
#include "spans/span_engine.h"
#include "spans/span_needs.h"

struct reel_error *reel_span_port_hook(struct reel_span_port *port, const struct reel_event *event, size_t size,
				       reel_span_hook_fn *run, struct reel_span_hook **hook)
{
	if (event->index >= port->hooks.count)
		REEL_TRY_ALLOC(reel_vec_resize(&port->hooks, event->index + 1));
	struct reel_span_hook **link = &port->hooks.items[event->index];
	while (*link)
		link = &(*link)->next;
	REEL_TRY_ALLOC(*link = calloc(1, size));
	*hook = *link;
	(*hook)->run = run;
	(*hook)->port = port;
	return NULL;
}

static struct reel_error *missing(const struct reel_meta *meta, const char *name)
{
	struct reel_suggestion suggestion = { .word = name };
	for (size_t i = 0; i < meta->events.count; i++)
		reel_suggestion_offer(&suggestion, meta->events.items[i]->name);
	if (suggestion.best)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the recording lacks %s (it has %s)", name,
				      suggestion.best);
	return reel_error_new(REEL_ERR_UNSUPPORTED, "the recording lacks %s", name);
}

struct reel_error *reel_span_port_event(const struct reel_span_port *port, const char *name,
					const struct reel_event **event)
{
	*event = reel_span_find_event(port->meta, name);
	if (!*event)
		return missing(port->meta, name);
	const struct reel_attr *attr = &(*event)->attr;
	if (!(attr->sample_type & PERF_SAMPLE_TIME) || !(attr->sample_type & PERF_SAMPLE_TID))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the samples of %s have no time or no thread", name);
	if (attr->type == PERF_TYPE_TRACEPOINT && !reel_attr_has(attr, REEL_ATTR_FREQ) && attr->sample_period > 1 &&
	    !(attr->sample_type & PERF_SAMPLE_PERIOD))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "only some hits of %s were recorded", name);
	return NULL;
}

static const struct reel_event *find_stored(const struct reel_meta *meta, enum reel_span_role role, const char *name)
{
	for (size_t i = 0; i < meta->events.count; i++) {
		const struct reel_event *event = meta->events.items[i];
		if (reel_span_role(event) == role && !strcmp(reel_span_name(event), name))
			return event;
	}
	return NULL;
}

static struct reel_error *declare(struct reel_meta *meta, const struct reel_span_definition *definition,
				  enum reel_span_role role, const struct reel_event *stacks,
				  const struct reel_event **declared)
{
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_printf(&name, "%s%s", role == REEL_ROLE_SPAN ? REEL_SPAN_PREFIX : REEL_WAKER_PREFIX,
			   definition->name);
	REEL_TRY(reel_buffer_check(&name));
	if (reel_meta_find_event(meta, reel_buffer_string(&name)))
		return reel_error_new(REEL_ERR_USAGE,
				      "the recording has an event %s already; give the span another name",
				      reel_buffer_string(&name));
	struct reel_attr attr = reel_span_attr(role, definition->flavor, &meta->events.items[0]->attr,
					       stacks ? &stacks->attr : NULL, definition->fingerprint);
	struct reel_event *event;
	REEL_TRY(reel_meta_add_event(meta, &attr, reel_buffer_string(&name), &event));
	*declared = event;
	return reel_meta_add_id(meta, event, reel_meta_unused_id(meta));
}

static struct reel_error *compute(struct reel_span_port *port, struct reel_span_rule *rule)
{
	const struct reel_span_definition *definition = rule->definition;
	struct reel_span_outlet *outlet = &port->outlets.items[rule->index];
	struct reel_span_stacks stacks = { 0 };
	if (definition->pair_count)
		REEL_TRY(reel_span_bind_pairs(port, rule, &stacks));
	else
		REEL_TRY(reel_span_bind_sched(port, rule, &stacks));
	outlet->is_computed = true;
	if (outlet->span)
		return NULL;
	if (port->engine->options->no_stacks)
		stacks = (struct reel_span_stacks){ 0 };
	REEL_TRY(declare(port->meta, definition, REEL_ROLE_SPAN, stacks.span, &outlet->span));
	if (stacks.waker && reel_event_has_stacks(stacks.waker))
		REEL_TRY(declare(port->meta, definition, REEL_ROLE_WAKER, stacks.waker, &outlet->waker));
	return NULL;
}

struct reel_error *reel_span_port_bind(struct reel_span_port *port, struct reel_span_rule *rule)
{
	const struct reel_span_definition *definition = rule->definition;
	REEL_TRY_ALLOC(reel_vec_resize(&port->outlets, port->engine->rules.count));
	const struct reel_event *stored = find_stored(port->meta, REEL_ROLE_SPAN, definition->name);
	port->outlets.items[rule->index].span = stored;
	if (definition->is_reference)
		return stored ? NULL : reel_span_unknown(definition->name, port->meta);
	if (!stored)
		return compute(port, rule);
	// A bare preset's name also means a stored span of that name, whatever its definition was.
	if (definition->fingerprint && reel_span_fingerprint(stored) != definition->fingerprint)
		return reel_error_new(REEL_ERR_USAGE,
				      "the recording holds a span %s with another definition; use --span %s for that "
				      "one, or give this one another name",
				      definition->name, definition->name);
	if (!port->engine->options->recompute || reel_span_fingerprint(stored) != definition->fingerprint ||
	    !reel_span_can_build(stored))
		return NULL;
	return compute(port, rule);
}

void reel_span_port_release(struct reel_span_port *port)
{
	for (size_t i = 0; i < port->hooks.count; i++) {
		for (struct reel_span_hook *hook = port->hooks.items[i], *next; hook; hook = next) {
			next = hook->next;
			if (hook->release)
				hook->release(hook);
			free(hook);
		}
	}
	reel_vec_release(&port->hooks);
	reel_vec_release(&port->outlets);
	reel_syscalls_release(&port->syscalls);
}
