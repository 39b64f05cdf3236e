#include "sched/sched.h"

enum {
	FLAG_HARDIRQ = 0x08,
	FLAG_SOFTIRQ = 0x10,
	MAX_TRANSLATED = 1 << 20,
};

/** Which bit means which state has changed between kernels, but the print format lists them: { 0x02, "D" }. */
static void read_letters(const char *format, struct reel_sched_fields *fields)
{
	const char *at = format ? strstr(format, "__print_flags") : NULL;
	while (at && (at = strchr(at, '{'))) {
		char *rest;
		unsigned long long value = strtoull(++at, &rest, 0);
		rest += strspn(rest, " ,");
		bool is_one_bit = value && !(value & (value - 1)) && value < 1U << REEL_SCHED_MAX_STATES;
		if (is_one_bit && rest[0] == '"' && rest[1] > ' ' && rest[1] <= '~' && rest[2] == '"') {
			fields->letters[__builtin_ctzll(value)] = rest[1];
			fields->state_mask |= (uint32_t)value;
		}
	}
	if (!fields->state_mask) {
		static const char usual[] = "SDTtXZPI";
		memcpy(fields->letters, usual, sizeof usual);
		fields->state_mask = (1U << strlen(usual)) - 1;
	}
}

bool reel_sched_fields_find(const struct reel_event *event, struct reel_sched_fields *fields)
{
	const struct reel_tracepoint *tracepoint = event->tracepoint;
	if (!tracepoint || !(event->attr.sample_type & PERF_SAMPLE_RAW))
		return false;
	*fields = (struct reel_sched_fields){
		.common_pid = reel_tracepoint_field(tracepoint, "common_pid"),
		.common_flags = reel_tracepoint_field(tracepoint, "common_flags"),
		.prev_pid = reel_tracepoint_field(tracepoint, "prev_pid"),
		.prev_state = reel_tracepoint_field(tracepoint, "prev_state"),
		.next_pid = reel_tracepoint_field(tracepoint, "next_pid"),
		.prev_comm = reel_tracepoint_field(tracepoint, "prev_comm"),
		.next_comm = reel_tracepoint_field(tracepoint, "next_comm"),
		.pid = reel_tracepoint_field(tracepoint, "pid"),
		.comm = reel_tracepoint_field(tracepoint, "comm"),
	};
	if (fields->prev_state)
		read_letters(tracepoint->format, fields);
	return fields->pid || (fields->prev_pid && fields->prev_state && fields->next_pid);
}

char reel_sched_state(const struct reel_sched_fields *fields, struct reel_bytes raw)
{
	uint64_t state;
	if (!fields->prev_state || !reel_field_number(fields->prev_state, raw, &state))
		return '?';
	state &= fields->state_mask;
	if (!state)
		return 'R';
	return fields->letters[__builtin_ctzll(state)];
}

bool reel_sched_in_interrupt(const struct reel_sched_fields *fields, struct reel_bytes raw)
{
	uint64_t flags;
	return fields->common_flags && reel_field_number(fields->common_flags, raw, &flags) &&
	       flags & (FLAG_HARDIRQ | FLAG_SOFTIRQ);
}

bool reel_pid_map_store(struct reel_pid_map *map, uint32_t kernel_id, uint32_t tid)
{
	// A dying task has lost its tid already, and the idle task has 0 everywhere.
	if (kernel_id == REEL_NO_ID || tid == REEL_NO_ID || !kernel_id)
		return true;
	map->differs = true;
	if (!tid) {
		reel_pid_map_forget(map, kernel_id);
		return true;
	}
	if (map->local.count >= MAX_TRANSLATED) // Deaths went unseen. The living come back with their next sample.
		reel_table_clear(&map->local);
	union reel_value *slot = reel_table_put(&map->local, kernel_id);
	if (slot)
		slot->number = tid;
	return slot;
}

void reel_pid_map_forget(struct reel_pid_map *map, uint32_t kernel_id)
{
	reel_table_remove(&map->local, kernel_id);
}

void reel_pid_map_release(struct reel_pid_map *map)
{
	reel_table_release(&map->local);
	map->differs = false;
}
