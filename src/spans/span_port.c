#include "spans/span_port.h"

#include "base/suggest.h"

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
	*event = reel_meta_match_event(port->meta, name);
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
	reel_sched_source_release(&port->source);
	reel_syscalls_release(&port->syscalls);
}
