/* Ties the names of an expression to one event's fields, and checks its types. */
#include "base/suggest.h"
#include "expr/expr_tree.h"
#include "format/span_payload.h"

#define MAX_FIELDS_LISTED 24

struct own_name {
	const char *name;
	enum reel_expr_op op;
	uint64_t needs_one_of; // Bits of sample_type; 0 if every sample has it.
};

static const struct own_name own_names[] = {
	{ "@tid", REEL_OP_TID, PERF_SAMPLE_TID },
	{ "@pid", REEL_OP_PID, PERF_SAMPLE_TID },
	{ "@cpu", REEL_OP_CPU, PERF_SAMPLE_CPU },
	{ "@comm", REEL_OP_COMM, PERF_SAMPLE_TID },
	{ "@time", REEL_OP_TIME, PERF_SAMPLE_TIME },
	{ "@period", REEL_OP_PERIOD, 0 },
	{ "@event", REEL_OP_CONSTANT, 0 },
	{ "@ip", REEL_OP_IP, PERF_SAMPLE_IP },
	{ "@addr", REEL_OP_ADDR, PERF_SAMPLE_ADDR },
	{ "@weight", REEL_OP_WEIGHT, PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT },
	{ "@kernel", REEL_OP_KERNEL, 0 },
	{ "@stack", REEL_OP_STACK, PERF_SAMPLE_CALLCHAIN },
};

static const struct own_name *find_own(const char *name)
{
	for (size_t i = 0; i < REEL_COUNT(own_names); i++)
		if (strcmp(own_names[i].name, name) == 0)
			return &own_names[i];
	return NULL;
}

static const struct reel_tracepoint *payload_of(const struct reel_event *event)
{
	if (!event || !(event->attr.sample_type & PERF_SAMPLE_RAW))
		return NULL;
	return event->tracepoint ? event->tracepoint : reel_span_fields(event);
}

static bool event_has(const struct reel_event *event, const char *name)
{
	const struct own_name *own = find_own(name);
	if (own)
		return event && (!own->needs_one_of || event->attr.sample_type & own->needs_one_of);
	return payload_of(event) && reel_tracepoint_field(payload_of(event), name);
}

static void list_fields(const struct reel_tracepoint *payload, struct reel_buffer *out)
{
	size_t listed = 0;
	for (size_t i = 0; payload && i < payload->field_count && listed < MAX_FIELDS_LISTED; i++)
		if (strncmp(payload->fields[i].name, "common_", strlen("common_")) != 0)
			reel_buffer_printf(out, "%s%s", listed++ ? ", " : " (its fields: ", payload->fields[i].name);
	if (listed)
		reel_buffer_text(out, listed < MAX_FIELDS_LISTED ? ")" : ", ...)");
}

static const char *suggest_name(const char *name, const struct reel_event *const *events, size_t count)
{
	struct reel_suggestion suggestion = { .word = name };
	for (size_t i = 0; i < REEL_COUNT(own_names); i++) {
		if (strcmp(own_names[i].name + 1, name) == 0)
			return own_names[i].name;
		reel_suggestion_offer(&suggestion, own_names[i].name);
	}
	for (size_t i = 0; i < count; i++) {
		const struct reel_tracepoint *payload = payload_of(events[i]);
		for (size_t field = 0; payload && field < payload->field_count; field++)
			reel_suggestion_offer(&suggestion, payload->fields[field].name);
	}
	return suggestion.best;
}

static struct reel_error *refuse_name(const struct reel_expr *expr, const struct reel_expr_node *node,
				      const struct reel_event *const *events, size_t count)
{
	if (count && find_own(node->name))
		return reel_fail_at(expr->source, node->place, "%s was not recorded in %s%s", node->name,
				    count == 1 ? events[0]->name : "any event",
				    find_own(node->name)->op == REEL_OP_STACK ? "; record with -g" : "");
	REEL_LOCAL(reel_buffer) message = { 0 };
	if (!count || node->name[0] == '@') {
		reel_buffer_printf(&message, "'%s' means nothing here", node->name);
	} else if (count == 1) {
		reel_buffer_printf(&message, "%s has no field '%s'", events[0]->name, node->name);
		list_fields(payload_of(events[0]), &message);
	} else {
		reel_buffer_printf(&message, "no event has a field '%s'", node->name);
	}
	const char *meant = count ? suggest_name(node->name, events, count) : NULL;
	if (meant)
		reel_buffer_printf(&message, "; try %s", meant);
	else if (count && node->name[0] != '@')
		reel_buffer_text(&message, "; text needs quotes");
	return reel_fail_at(expr->source, node->place, "%s", reel_buffer_string(&message));
}

struct reel_error *reel_expr_check_names(const struct reel_expr *expr, const struct reel_event *const *events,
					 size_t count)
{
	REEL_EACH(node, &expr->nodes) {
		bool is_known = node->op != REEL_OP_NAME;
		for (size_t i = 0; i < count && !is_known; i++)
			is_known = event_has(events[i], node->name);
		if (!is_known)
			return refuse_name(expr, node, events, count);
	}
	return NULL;
}

static struct reel_error *bind_field(const struct reel_expr *expr, struct reel_expr_node *node,
				     const struct reel_field *field)
{
	uint32_t element = field->element_size;
	node->field = field;
	node->kind = REEL_DATUM_NUMBER;
	if (field->kind == REEL_FIELD_NUMBER) {
		node->op = REEL_OP_NUMBER_FIELD;
	} else if (node->has_index) {
		if (element != 1 && element != 2 && element != 4 && element != 8)
			return reel_fail_at(expr->source, node->place, "the elements of %s are no numbers", node->name);
		if (field->kind == REEL_FIELD_ARRAY && field->size && node->index >= field->size / element)
			return reel_fail_at(expr->source, node->place, "%s has %u elements, counted from 0", node->name,
					    field->size / element);
		node->op = REEL_OP_ELEMENT;
	} else if (field->is_text) {
		node->op = REEL_OP_TEXT_FIELD;
		node->kind = REEL_DATUM_TEXT;
	} else {
		return reel_fail_at(expr->source, node->place, "%s is an array; choose an element, as in %s[0]",
				    node->name, node->name);
	}
	return NULL;
}

static struct reel_error *bind_name(const struct reel_expr *expr, struct reel_expr_node *node,
				    const struct reel_event *event, const struct reel_expr_scope *scope)
{
	for (size_t i = 0; i < scope->extra_count; i++) {
		if (strcmp(scope->extras[i].name, node->name) == 0) {
			node->op = REEL_OP_EXTRA;
			node->index = (uint32_t)i;
			node->kind = scope->extras[i].is_text ? REEL_DATUM_TEXT : REEL_DATUM_NUMBER;
			return NULL;
		}
	}
	if (!event || !event_has(event, node->name)) {
		if (!scope->allow_missing)
			return refuse_name(expr, node, &event, event ? 1 : 0);
		*node = (struct reel_expr_node){ .op = REEL_OP_CONSTANT, .place = node->place };
		return NULL;
	}
	const struct own_name *own = find_own(node->name);
	if (!own)
		return bind_field(expr, node, reel_tracepoint_field(payload_of(event), node->name));
	node->op = own->op;
	bool is_text = own->op == REEL_OP_COMM || own->op == REEL_OP_CONSTANT || own->op == REEL_OP_STACK;
	node->kind = is_text ? REEL_DATUM_TEXT : REEL_DATUM_NUMBER;
	if (own->op == REEL_OP_CONSTANT)
		node->constant = reel_datum_string(event->name);
	return NULL;
}

/** What is wrong with giving these operands to `op`, or NULL. */
static const char *type_fault(enum reel_expr_op op, enum reel_datum_kind left, enum reel_datum_kind right)
{
	bool has_text = left == REEL_DATUM_TEXT || right == REEL_DATUM_TEXT;
	bool has_number = left == REEL_DATUM_NUMBER || right == REEL_DATUM_NUMBER;
	if (op == REEL_OP_NOT || op == REEL_OP_AND || op == REEL_OP_OR)
		return NULL;
	if (op == REEL_OP_MATCHES || op == REEL_OP_MISMATCHES)
		return has_number ? "a pattern matches text, not a number" : NULL;
	if (op >= REEL_OP_EQUAL && op <= REEL_OP_GREATER_OR_EQUAL)
		return has_text && has_number ? "text cannot be compared with a number" : NULL;
	return has_text ? "arithmetic needs numbers, not text" : NULL;
}

static struct reel_error *refuse_stack(const struct reel_expr *expr, const struct reel_expr_node *stack)
{
	return reel_fail_at(expr->source, stack->place,
			    "@stack is a list of functions; compare it, as in @stack ~ \"pthread_mutex_*\"");
}

static struct reel_error *bind_operator(const struct reel_expr *expr, const struct reel_formula *formula,
					struct reel_expr_node *node, const struct reel_event *event)
{
	enum reel_datum_kind left = formula->nodes[node->left].kind, right = formula->nodes[node->right].kind;
	bool compares = node->op == REEL_OP_EQUAL || node->op == REEL_OP_UNEQUAL || node->op == REEL_OP_MATCHES ||
			node->op == REEL_OP_MISMATCHES;
	if (formula->nodes[node->left].op == REEL_OP_STACK && !compares)
		return refuse_stack(expr, &formula->nodes[node->left]);
	if (node->op >= REEL_OP_OR && formula->nodes[node->right].op == REEL_OP_STACK)
		return refuse_stack(expr, &formula->nodes[node->right]);
	const char *fault = type_fault(node->op, left, right);
	if (fault)
		return reel_fail_at(expr->source, node->place, "%s%s%s", fault, event ? " in " : "",
				    event ? event->name : "");
	bool needs_both = node->op != REEL_OP_AND && node->op != REEL_OP_OR;
	node->kind = (needs_both ? left && right : left || right) ? REEL_DATUM_NUMBER : REEL_DATUM_NONE;
	if (!node->kind)
		*node = (struct reel_expr_node){ .op = REEL_OP_CONSTANT, .place = node->place };
	return NULL;
}

struct reel_error *reel_expr_bind(const struct reel_expr *expr, const struct reel_event *event,
				  const struct reel_expr_scope *scope, struct reel_formula **formula)
{
	static const struct reel_expr_scope strict = { 0 };
	REEL_AUTO(reel_formula) made = calloc(1, sizeof *made + expr->nodes.count * sizeof made->nodes[0]);
	REEL_TRY_ALLOC(made);
	REEL_EACH(parsed, &expr->nodes) {
		struct reel_expr_node *node = &made->nodes[made->count++];
		*node = *parsed;
		if (node->op == REEL_OP_CONSTANT)
			node->kind = node->constant.kind;
		else if (node->op == REEL_OP_NAME)
			REEL_TRY(bind_name(expr, node, event, scope ? scope : &strict));
		else
			REEL_TRY(bind_operator(expr, made, node, event));
		if (node->has_index && node->op != REEL_OP_ELEMENT)
			return reel_fail_at(expr->source, node->place, "%s is no array", node->name);
	}
	if (made->nodes[made->count - 1].op == REEL_OP_STACK)
		return refuse_stack(expr, &made->nodes[made->count - 1]);
	*formula = REEL_TAKE(made);
	return NULL;
}

void reel_formula_free(struct reel_formula *formula)
{
	free(formula);
}

enum reel_datum_kind reel_formula_kind(const struct reel_formula *formula)
{
	return formula->nodes[formula->count - 1].kind;
}
