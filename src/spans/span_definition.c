#include "spans/span_definition.h"

#include <ctype.h>
#include <xxhash.h>

#include "base/scanner.h"
#include "format/probe_format.h"

static const struct preset {
	const char *name;
	enum reel_span_flavor flavor;
	bool counts_preempted;
	const char *pairs[REEL_SPAN_MAX_PAIRS], *claim;
	const char *signs[2]; // A recording with one of these events was made for it.
} presets[] = {
	{ .name = "offcpu", .flavor = REEL_SPAN_OFFCPU, .signs = { "sched:sched_switch" } },
	{ .name = "wakeup", .flavor = REEL_SPAN_WAKEUP, .signs = { "sched:sched_waking", "sched:sched_wakeup" } },
	{ .name = "cpu-wait", .flavor = REEL_SPAN_WAKEUP, .counts_preempted = true },
	{ .name = "stall", .flavor = REEL_SPAN_STALL },
	{ .name = "loop", .flavor = REEL_SPAN_LOOP },
	{ .name = "syscall",
	  .flavor = REEL_SPAN_SYSCALL,
	  .signs = { "raw_syscalls:sys_exit" },
	  .pairs = { "raw_syscalls:sys_enter -> raw_syscalls:sys_exit" } },
	// A flush has no sector, and the third key keeps it apart from a request for sector 0.
	{ .name = "block",
	  .flavor = REEL_SPAN_BLOCK,
	  .signs = { "block:block_rq_complete" },
	  .pairs = { "block:block_rq_issue(dev, sector, nr_sector == 0) -> "
		     "block:block_rq_complete(dev, sector, nr_sector == 0)" },
	  .claim = "block:block_getrq(dev, sector, nr_sector == 0)" },
	{ .name = "irq",
	  .flavor = REEL_SPAN_IRQ,
	  .signs = { "irq:irq_handler_exit", "irq:softirq_exit" },
	  .pairs = { "irq:irq_handler_entry(@cpu, irq) -> irq:irq_handler_exit(@cpu, irq)",
		     "irq:softirq_entry(@cpu, vec) -> irq:softirq_exit(@cpu, vec)" } },
	{ .name = "sched-stat", .flavor = REEL_SPAN_STAT },
};

const char *reel_span_preset_name(size_t index)
{
	return index < REEL_COUNT(presets) ? presets[index].name : NULL;
}

const char *reel_spans_next_preset(const struct reel_meta *meta, size_t *position)
{
	while (*position < REEL_COUNT(presets)) {
		const struct preset *preset = &presets[(*position)++];
		if (preset->flavor == REEL_SPAN_WAKEUP && !reel_meta_match_event(meta, "sched:sched_switch"))
			continue;
		for (size_t i = 0; i < REEL_COUNT(preset->signs) && preset->signs[i]; i++)
			if (reel_meta_match_event(meta, preset->signs[i]))
				return preset->name;
	}
	return NULL;
}

static struct reel_error *fail(struct reel_scanner *in, const char *problem)
{
	reel_scanner_rest(in);
	return reel_fail_at(in->text, in->at, "%s", problem);
}

/** A word that stands alone: "delta", but not the start of "delta:tick". */
static bool take_word(struct reel_scanner *in, const char *word)
{
	return reel_scanner_take_word(in, word, "(");
}

size_t reel_span_definition_name(const char *definition, const char **name)
{
	while (isspace((unsigned char)*definition))
		definition++;
	*name = definition;
	size_t length = 0;
	while (isalnum((unsigned char)definition[length]) || definition[length] == '_' ||
	       (definition[length] == '-' && definition[length + 1] != '>'))
		length++;
	return length;
}

static struct reel_error *parse_event(struct reel_scanner *in, struct reel_span_side *side)
{
	char first = *reel_scanner_rest(in);
	const char *start = in->text + in->at;
	size_t length = 0;
	if (first == '"' || first == '\'') {
		const char *end = strchr(++start, first);
		if (!end)
			return fail(in, "this quote is not closed");
		length = (size_t)(end - start);
		in->at += length ? 2 : 0;
	} else {
		length = reel_event_text_length(start, "()");
	}
	if (!length)
		return fail(in, "expected an event, such as sched:sched_switch");
	in->at += length;
	REEL_TRY_ALLOC(side->typed = strndup(start, length));
	REEL_TRY_ALLOC(side->event = reel_event_name_of_text(side->typed));
	return NULL;
}

static struct reel_error *parse_keys(struct reel_scanner *in, struct reel_span_side *side)
{
	if (!reel_scanner_take(in, "("))
		return reel_expr_parse("@tid", &side->keys[side->key_count++]);
	if (reel_scanner_take(in, ")"))
		return NULL;
	do {
		if (side->key_count == REEL_SPAN_MAX_KEYS)
			return fail(in, "a key has at most 4 parts");
		REEL_TRY(reel_expr_parse_prefix(in->text, &in->at, &side->keys[side->key_count++]));
	} while (reel_scanner_take(in, ","));
	return reel_scanner_take(in, ")") ? NULL : fail(in, "expected ',' or ')'");
}

static struct reel_error *parse_side(struct reel_scanner *in, bool allow_any, struct reel_span_side *side)
{
	struct reel_scanner ahead = *in;
	if (!take_word(&ahead, "any"))
		REEL_TRY(parse_event(in, side));
	else if (allow_any)
		*in = ahead;
	else
		return fail(in, "'any' can only follow 'delta' or '->'");
	REEL_TRY(parse_keys(in, side));
	if (take_word(in, "if"))
		REEL_TRY(reel_expr_parse_prefix(in->text, &in->at, &side->condition));
	return NULL;
}

static struct reel_error *parse_pair(struct reel_scanner *in, struct reel_span_pair *pair)
{
	REEL_TRY(parse_side(in, false, &pair->start));
	if (!reel_scanner_take(in, "->"))
		return fail(in, "expected '->' and the event that ends the span");
	struct reel_scanner at_end = *in;
	REEL_TRY(parse_side(in, true, &pair->end));
	if (pair->start.key_count != pair->end.key_count)
		return fail(&at_end, "the end's key must have as many parts as the start's");
	return NULL;
}

bool reel_span_side_has_key(const struct reel_span_side *side, const char *name)
{
	for (size_t i = 0; i < side->key_count; i++)
		if (!strcmp(reel_expr_text(side->keys[i]), name))
			return true;
	return false;
}

/** Calls nest within a thread or a CPU. A request does not, nor a system call: its second start means a missed end. */
static bool nests_by_default(const struct reel_span_pair *pair)
{
	if (!pair->end.event || strstr(pair->start.event, "sys_enter") || strstr(pair->start.event, "sched_"))
		return false;
	return (reel_span_side_has_key(&pair->start, "@tid") && reel_span_side_has_key(&pair->end, "@tid")) ||
	       (reel_span_side_has_key(&pair->start, "@cpu") && reel_span_side_has_key(&pair->end, "@cpu"));
}

static struct reel_error *parse_body(struct reel_scanner *in, struct reel_span_definition *definition)
{
	struct reel_span_pair *pair = &definition->pairs[definition->pair_count++];
	definition->is_delta = take_word(in, "delta");
	if (definition->is_delta) {
		REEL_TRY(parse_side(in, true, &pair->start));
	} else {
		bool nested = take_word(in, "nested");
		bool flat = !nested && take_word(in, "flat");
		REEL_TRY(parse_pair(in, pair));
		definition->nests = nested || (!flat && nests_by_default(pair));
	}
	return *reel_scanner_rest(in) ? fail(in, "expected 'if' and a condition, or nothing more") : NULL;
}

static struct reel_error *use_preset(struct reel_span_definition *definition)
{
	const struct preset *preset = presets;
	while (preset < presets + REEL_COUNT(presets) && strcmp(preset->name, definition->name) != 0)
		preset++;
	if (preset == presets + REEL_COUNT(presets)) {
		definition->is_reference = true;
		return NULL;
	}
	definition->flavor = preset->flavor;
	definition->counts_preempted = preset->counts_preempted;
	for (size_t i = 0; i < REEL_SPAN_MAX_PAIRS && preset->pairs[i]; i++)
		REEL_TRY(parse_pair(&(struct reel_scanner){ .text = preset->pairs[i] },
				    &definition->pairs[definition->pair_count++]));
	return preset->claim ? parse_side(&(struct reel_scanner){ .text = preset->claim }, false, &definition->claim) :
			       NULL;
}

/** Blanks make no difference. It is stored, so it must stay as it is. */
static uint64_t fingerprint_of(const char *text)
{
	uint64_t hash = 0;
	for (; *text; text++)
		if (!isspace((unsigned char)*text))
			hash = XXH64(text, 1, hash);
	return hash;
}

static struct reel_error *parse(const char *text, struct reel_span_definition *definition)
{
	const char *name;
	size_t length = reel_span_definition_name(text, &name);
	struct reel_scanner in = { .text = text, .at = (size_t)(name - text) };
	if (length > REEL_SPAN_MAX_NAME)
		return fail(&in, "this name is too long");
	memcpy(definition->name, name, length);
	in.at += length;
	if (length && !*reel_scanner_rest(&in))
		return use_preset(definition);
	if (!length || !reel_scanner_take(&in, "="))
		return fail(&in, "expected a preset, 'NAME = START -> END' or 'NAME = delta EVENT'");
	definition->fingerprint = fingerprint_of(text);
	return parse_body(&in, definition);
}

static void release_side(struct reel_span_side *side)
{
	free(side->typed);
	free(side->event);
	for (size_t i = 0; i < side->key_count; i++)
		reel_expr_free(side->keys[i]);
	reel_expr_free(side->condition);
}

static void release(struct reel_span_definition *definition)
{
	for (size_t i = 0; i < definition->pair_count; i++) {
		release_side(&definition->pairs[i].start);
		release_side(&definition->pairs[i].end);
	}
	release_side(&definition->claim);
}

struct reel_error *reel_span_definitions_parse(const char *const *texts, size_t count,
					       struct reel_span_definitions *definitions)
{
	for (size_t i = 0; i < count; i++) {
		REEL_TRY_ALLOC(reel_vec_resize(definitions, definitions->count + 1));
		struct reel_span_definition *added = reel_vec_last(definitions);
		struct reel_error *error = parse(texts[i], added);
		if (error)
			return reel_error_context(error, "--span");
		const struct reel_span_definition *same = definitions->items;
		while (strcmp(same->name, added->name) != 0)
			same++;
		if (same == added)
			continue;
		if (same->fingerprint != added->fingerprint)
			return reel_error_new(REEL_ERR_USAGE, "two spans are named %s; rename one", added->name);
		release(added);
		definitions->count--;
	}
	return NULL;
}

void reel_span_definitions_release(struct reel_span_definitions *definitions)
{
	REEL_EACH(definition, definitions)
		release(definition);
	reel_vec_release(definitions);
}
