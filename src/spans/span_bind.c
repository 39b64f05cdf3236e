#include "spans/span_bind.h"

#include "spans/span_calls.h"
#include "spans/span_loop.h"
#include "spans/span_needs.h"
#include "spans/span_pairs.h"
#include "spans/span_sched.h"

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
				  const struct reel_span_arguments *arguments, const struct reel_event **declared)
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
	if (arguments)
		REEL_TRY(reel_span_arguments_declare(arguments, meta, &attr));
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
	if (reel_span_is_of_calls(port->meta, definition))
		REEL_TRY(reel_span_bind_calls(port, rule, &stacks));
	else if (definition->pair_count)
		REEL_TRY(reel_span_bind_pairs(port, rule, &stacks));
	else if (definition->flavor == REEL_SPAN_LOOP)
		REEL_TRY(reel_span_bind_loop(port, rule, &stacks));
	else
		REEL_TRY(reel_span_bind_sched(port, rule, &stacks));
	REEL_TRY(reel_span_bind_marker_jumps(port, rule, &stacks));
	outlet->is_computed = true;
	if (outlet->span)
		return NULL;
	if (port->engine->options->no_stacks)
		stacks.span = stacks.waker = NULL;
	REEL_TRY(declare(port->meta, definition, REEL_ROLE_SPAN, stacks.span,
			 stacks.has_more ? &stacks.arguments : NULL, &outlet->span));
	if (stacks.waker && reel_event_has_stacks(stacks.waker))
		REEL_TRY(declare(port->meta, definition, REEL_ROLE_WAKER, stacks.waker, NULL, &outlet->waker));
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
