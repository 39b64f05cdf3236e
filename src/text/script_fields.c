#include "text/script_fields.h"

#include "base/suggest.h"
#include "format/facts.h"
#include "text/payload.h"

#define WHO_AND_WHEN (REEL_SCRIPT_COMM | REEL_SCRIPT_TID | REEL_SCRIPT_CPU | REEL_SCRIPT_TIME | REEL_SCRIPT_EVENT)
#define WHERE (REEL_SCRIPT_IP | REEL_SCRIPT_SYM | REEL_SCRIPT_SYMOFF | REEL_SCRIPT_DSO)
#define MEMORY_ACCESS                                                                                                  \
	(REEL_SCRIPT_ADDR | REEL_SCRIPT_DATA_SRC | REEL_SCRIPT_WEIGHT | REEL_SCRIPT_INS_LAT | REEL_SCRIPT_PHYS_ADDR |  \
	 REEL_SCRIPT_DATA_PAGE_SIZE | REEL_SCRIPT_CODE_PAGE_SIZE)

static const struct field {
	const char *name;
	enum reel_script_field bit;
	uint64_t needs_one_of; // Bits of sample_type; 0 if it needs none.
} known_fields[] = {
	{ "comm", REEL_SCRIPT_COMM, 0 },
	{ "tid", REEL_SCRIPT_TID, PERF_SAMPLE_TID },
	{ "pid", REEL_SCRIPT_PID, PERF_SAMPLE_TID },
	{ "time", REEL_SCRIPT_TIME, PERF_SAMPLE_TIME },
	{ "tod", REEL_SCRIPT_TOD, PERF_SAMPLE_TIME },
	{ "cpu", REEL_SCRIPT_CPU, PERF_SAMPLE_CPU },
	{ "misc", REEL_SCRIPT_MISC, 0 },
	{ "period", REEL_SCRIPT_PERIOD, 0 },
	{ "event", REEL_SCRIPT_EVENT, 0 },
	{ "trace", REEL_SCRIPT_TRACE, 0 },
	{ "bpf-output", REEL_SCRIPT_BPF_OUTPUT, 0 },
	{ "ip", REEL_SCRIPT_IP, PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN },
	{ "sym", REEL_SCRIPT_SYM, 0 },
	{ "symoff", REEL_SCRIPT_SYMOFF, 0 },
	{ "dso", REEL_SCRIPT_DSO, 0 },
	{ "dsoff", REEL_SCRIPT_DSOFF, 0 },
	{ "srcline", REEL_SCRIPT_SRCLINE, 0 },
	{ "addr", REEL_SCRIPT_ADDR, PERF_SAMPLE_ADDR },
	{ "phys_addr", REEL_SCRIPT_PHYS_ADDR, PERF_SAMPLE_PHYS_ADDR },
	{ "data_src", REEL_SCRIPT_DATA_SRC, PERF_SAMPLE_DATA_SRC },
	{ "weight", REEL_SCRIPT_WEIGHT, PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT },
	{ "ins_lat", REEL_SCRIPT_INS_LAT, PERF_SAMPLE_WEIGHT_STRUCT },
	{ "data_page_size", REEL_SCRIPT_DATA_PAGE_SIZE, PERF_SAMPLE_DATA_PAGE_SIZE },
	{ "code_page_size", REEL_SCRIPT_CODE_PAGE_SIZE, PERF_SAMPLE_CODE_PAGE_SIZE },
	{ "iregs", REEL_SCRIPT_IREGS, PERF_SAMPLE_REGS_INTR },
	{ "uregs", REEL_SCRIPT_UREGS, PERF_SAMPLE_REGS_USER },
	{ "brstack", REEL_SCRIPT_BRSTACK, PERF_SAMPLE_BRANCH_STACK },
	{ "brstacksym", REEL_SCRIPT_BRSTACKSYM, PERF_SAMPLE_BRANCH_STACK },
	{ "brstackoff", REEL_SCRIPT_BRSTACKOFF, PERF_SAMPLE_BRANCH_STACK },
	{ "flags", REEL_SCRIPT_FLAGS, 0 },
	{ "callindent", REEL_SCRIPT_NOTHING, 0 },
	{ "ipc", REEL_SCRIPT_NOTHING, 0 },
	{ "synth", REEL_SCRIPT_NOTHING, 0 },
	{ "machine_pid", REEL_SCRIPT_NOTHING, 0 },
	{ "vcpu", REEL_SCRIPT_NOTHING, 0 },
};

static bool is_perfs_alone(const char *name)
{
	static const char *const names[] = { "insn",	       "insnlen", "disasm", "brstackinsn",
					     "brstackinsnlen", "srccode", "metric", "cgroup" };
	for (size_t i = 0; i < REEL_COUNT(names); i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return false;
}

static struct reel_error *find_field(const char *name, uint32_t *bit)
{
	struct reel_suggestion suggestion = { .word = name };
	REEL_LOCAL(reel_buffer) names = { 0 };
	for (size_t i = 0; i < REEL_COUNT(known_fields); i++) {
		*bit = known_fields[i].bit;
		if (strcmp(known_fields[i].name, name) == 0)
			return NULL;
		reel_suggestion_offer(&suggestion, known_fields[i].name);
		reel_buffer_printf(&names, "%s%s", i ? "," : "", known_fields[i].name);
	}
	if (is_perfs_alone(name))
		return reel_error_new(REEL_ERR_USAGE,
				      "perfreel does not have the field %s; perf script reads the same file", name);
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "there is no field '%s'; try %s", name, suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "there is no field '%s', only %s", name, reel_buffer_string(&names));
}

static struct reel_error *parse_list(char *list, struct reel_field_choice *choice)
{
	bool changes = false;
	for (char *name; (name = strsep(&list, ","));) {
		if (!*name)
			continue;
		char sign = *name;
		bool has_sign = sign == '+' || sign == '-';
		uint32_t bit = 0;
		REEL_TRY(find_field(name + has_sign, &bit));
		choice->added = sign == '-' ? choice->added & ~bit : choice->added | bit;
		choice->removed = sign == '-' ? choice->removed | bit : choice->removed & ~bit;
		changes |= has_sign;
		choice->replaces |= !has_sign;
	}
	if (changes && choice->replaces)
		return reel_error_new(REEL_ERR_USAGE, "give either a whole list of fields, or changes with + and -");
	choice->replaces = !changes;
	return NULL;
}

static struct reel_error *find_class(const char *name, size_t *class)
{
	static const char *const names[] = { "hw", "sw", "trace", "raw", "break" }; // As enum reel_script_class.
	for (*class = 0; *class < REEL_COUNT(names); ++*class)
		if (strcmp(names[*class], name) == 0)
			return NULL;
	return reel_error_new(REEL_ERR_USAGE, "'%s' is none of hw, sw, trace, raw and break", name);
}

struct reel_error *reel_script_fields_parse(struct reel_script_fields *fields, const char *text)
{
	REEL_AUTO_FREE char *copy = strdup(text);
	REEL_TRY_ALLOC(copy);
	char *list = copy;
	size_t first = 0, end = REEL_SCRIPT_CLASSES;
	if (strchr(text, ':')) {
		REEL_TRY(find_class(strsep(&list, ":"), &first));
		end = first + 1;
	} else if (!text[strspn(text, ",")]) {
		return reel_error_new(REEL_ERR_USAGE, "expected fields, as in comm,tid,time or +pid");
	}
	struct reel_field_choice given = { 0 };
	REEL_TRY(parse_list(list, &given));
	for (struct reel_field_choice *choice = &fields->by_class[first]; choice < &fields->by_class[end]; choice++) {
		if (given.replaces)
			*choice = given;
		choice->added = (choice->added & ~given.removed) | given.added;
		choice->removed = (choice->removed & ~given.added) | given.removed;
	}
	return NULL;
}

uint32_t reel_script_fields_named(const struct reel_script_fields *fields)
{
	uint32_t named = 0;
	for (size_t i = 0; i < REEL_SCRIPT_CLASSES; i++)
		named |= fields->by_class[i].added;
	return named;
}

static enum reel_script_class class_of(const struct reel_event *event)
{
	switch (event->attr.type) {
	case PERF_TYPE_HARDWARE:
		return REEL_SCRIPT_HARDWARE;
	case PERF_TYPE_SOFTWARE:
		return REEL_SCRIPT_SOFTWARE;
	case PERF_TYPE_TRACEPOINT:
		return REEL_SCRIPT_TRACEPOINT;
	case PERF_TYPE_RAW:
		return REEL_SCRIPT_RAW;
	case PERF_TYPE_BREAKPOINT:
		return REEL_SCRIPT_BREAKPOINT;
	default:
		return REEL_SCRIPT_OTHER;
	}
}

static uint32_t usual_fields(const struct reel_event *event, bool with_stacks, bool is_changed)
{
	bool shows_stack = with_stacks && event->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
	if (reel_event_is_fact(event))
		return WHO_AND_WHEN | REEL_SCRIPT_TRACE;
	if (class_of(event) == REEL_SCRIPT_TRACEPOINT) // As in perf, after any -F its stack has to be asked for.
		return WHO_AND_WHEN | REEL_SCRIPT_TRACE | (shows_stack && !is_changed ? WHERE : 0);
	uint32_t usual = WHO_AND_WHEN | REEL_SCRIPT_PERIOD | WHERE;
	// Flame graph scripts weigh a stack by its period only if the event's name ends the line, and a span that lost
	// its weight would give a wrong graph. So a span with a stack shows its details only on request.
	if (reel_event_has_payload(event))
		return shows_stack ? usual : usual | REEL_SCRIPT_TRACE;
	return usual | (class_of(event) == REEL_SCRIPT_RAW ? MEMORY_ACCESS : REEL_SCRIPT_BPF_OUTPUT);
}

static uint32_t recorded_fields(const struct reel_event *event)
{
	uint32_t recorded = 0;
	for (size_t i = 0; i < REEL_COUNT(known_fields); i++)
		if (!known_fields[i].needs_one_of || event->attr.sample_type & known_fields[i].needs_one_of)
			recorded |= known_fields[i].bit;
	return recorded;
}

uint32_t reel_script_fields_for(const struct reel_script_fields *fields, const struct reel_event *event,
				bool with_stacks)
{
	const struct reel_field_choice *choice = &fields->by_class[class_of(event)];
	uint32_t usual = choice->replaces ? 0 : usual_fields(event, with_stacks, choice->added || choice->removed);
	return (usual | choice->added) & ~choice->removed & recorded_fields(event);
}

struct reel_error *reel_script_fields_check(const struct reel_script_fields *fields,
					    const struct reel_event *const *events, size_t count)
{
	uint32_t missing = reel_script_fields_named(fields);
	for (size_t i = 0; i < count; i++)
		missing &= ~recorded_fields(events[i]);
	for (size_t i = 0; i < REEL_COUNT(known_fields); i++)
		if (missing & known_fields[i].bit)
			return reel_error_new(REEL_ERR_UNSUPPORTED, "the field %s was not recorded; leave it out of -F",
					      known_fields[i].name);
	return NULL;
}
