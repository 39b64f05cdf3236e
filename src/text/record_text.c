#include "text/record_text.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "base/ranges.h"
#include "format/features.h"
#include "format/task_records.h"
#include "text/text.h"

#define NAMESPACES_PER_LINE 4
#define THREAD_NAME_SIZE 16

/** Each printer reads the body, and fails it if the record is malformed. */
struct reading {
	const struct reel_record *record;
	struct reel_cursor body;
	struct reel_buffer *out;
	bool may_wrap;
};

/**
 * Prints a body that is a plain row of fields. In the layout, <u32>, <s32>, <x64> and the like each read one
 * and print it as unsigned, signed or hexadecimal (<h64> without 0x); <-32> passes one over; <t0> is a string.
 */
static void print_row(struct reading *reading, const char *layout)
{
	struct reel_cursor *body = &reading->body;
	for (const char *field; (field = strchr(layout, '<')); layout = strchr(field, '>') + 1) {
		reel_buffer_add(reading->out, layout, field - layout);
		char style = field[1], width = field[2];
		if (style == 't') {
			reel_text_name(reading->out, reel_cursor_string(body), 0);
			continue;
		}
		uint64_t value = width == '6' ? reel_cursor_u64(body) :
				 width == '3' ? reel_cursor_u32(body) :
						reel_cursor_u16(body);
		if (style == 'u')
			reel_buffer_decimal(reading->out, value, 0, ' ');
		else if (style == 's')
			reel_text_signed(reading->out, width == '3' ? (int32_t)value : (int64_t)value, 0);
		else if (style == 'x')
			reel_text_hex(reading->out, value);
		else if (style == 'h')
			reel_buffer_hex(reading->out, value, 0, ' ');
	}
	reel_buffer_text(reading->out, layout);
}

static void print_comm(struct reading *reading)
{
	struct reel_comm_record comm;
	if ((reading->body.failed = !reel_comm_decode(reading->record, &comm)))
		return;
	reel_buffer_text(reading->out, comm.misc & REEL_MISC_COMM_EXEC ? " exec: " : ": ");
	reel_text_name(reading->out, comm.name, 0);
	reel_buffer_printf(reading->out, ":%d/%d", (int32_t)comm.pid, (int32_t)comm.tid);
}

static void print_fork(struct reading *reading)
{
	struct reel_fork_record task;
	if ((reading->body.failed = !reel_fork_decode(reading->record, &task)))
		return;
	reel_buffer_printf(reading->out, "(%d:%d):(%d:%d)", (int32_t)task.pid, (int32_t)task.tid,
			   (int32_t)task.parent_pid, (int32_t)task.parent_tid);
}

static void print_mmap(struct reading *reading)
{
	struct reel_buffer *out = reading->out;
	struct reel_mmap_record map;
	if ((reading->body.failed = !reel_mmap_decode(reading->record, &map)))
		return;
	const struct reel_file_identity *file = &map.identity;
	reel_buffer_printf(out, " %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64, (int32_t)map.pid, (int32_t)map.tid,
			   map.start, map.length, map.offset);
	if (map.type == REEL_RECORD_MMAP) {
		reel_buffer_text(out, map.misc & REEL_MISC_MMAP_DATA ? "]: r " : "]: x ");
	} else {
		if (map.misc & REEL_MISC_MMAP_BUILD_ID)
			reel_buffer_printf(out, " <%s>", reel_build_id_hex(&file->build_id).text);
		else
			reel_buffer_printf(out, " %02x:%02x %" PRIu64 " %" PRIu64, file->major, file->minor,
					   file->inode, file->generation);
		reel_buffer_printf(out, "]: %c%c%c%c ", map.prot & PROT_READ ? 'r' : '-',
				   map.prot & PROT_WRITE ? 'w' : '-', map.prot & PROT_EXEC ? 'x' : '-',
				   map.flags & MAP_SHARED ? 's' : 'p');
	}
	reel_text_name(out, map.path, 0);
}

static void print_switch(struct reading *reading)
{
	uint16_t misc = reel_record_misc(reading->record);
	bool is_out = misc & REEL_MISC_SWITCH_OUT;
	reel_buffer_printf(reading->out, " %-11s",
			   !is_out			     ? "IN" :
			   misc & REEL_MISC_SWITCH_PREEMPTED ? "OUT preempt" :
							       "OUT");
	if (reading->record->type == REEL_RECORD_SWITCH)
		return;
	int32_t pid = (int32_t)reel_cursor_u32(&reading->body), tid = (int32_t)reel_cursor_u32(&reading->body);
	reel_buffer_printf(reading->out, "  %s pid/tid: %5d/%-5d", is_out ? "next" : "prev", pid, tid);
}

static void print_namespaces(struct reading *reading)
{
	static const char *const names[] = { "net", "uts", "ipc", "pid", "user", "mnt", "cgroup" };
	struct reel_cursor *body = &reading->body;
	print_row(reading, " <s32>/<s32>");
	uint64_t count = reel_cursor_u64(body);
	reel_buffer_printf(reading->out, " - nr_namespaces: %" PRIu64 "%s[", count, reading->may_wrap ? "\n\t\t" : " ");
	for (size_t i = 0; i < count && !body->failed; i++) {
		bool wraps = reading->may_wrap && i % NAMESPACES_PER_LINE == 0;
		reel_buffer_printf(reading->out, "%s%zu/%s: ",
				   !i	 ? "" :
				   wraps ? ", \n\t\t " :
					   ", ",
				   i, i < REEL_COUNT(names) ? names[i] : "UNKNOWN");
		print_row(reading, "<u64>/<x64>");
	}
	reel_buffer_char(reading->out, ']');
}

static void print_aux(struct reading *reading)
{
	print_row(reading, " offset: <x64> size: <x64>");
	uint64_t flags = reel_cursor_u64(&reading->body);
	reel_buffer_printf(reading->out, " flags: %#" PRIx64 " [%s%s%s]", flags, flags & 1 ? "T" : "",
			   flags & 2 ? "O" : "", flags & 4 ? "P" : "");
}

static void print_lost_samples(struct reading *reading)
{
	reel_buffer_printf(reading->out, ": id:%" PRIu64, reel_record_origin(reading->record).id);
	print_row(reading, ": lost samples :<u64>");
}

static void print_read(struct reading *reading)
{
	print_row(reading, ": <s32> <s32> ");
	reel_text_name(reading->out, reading->record->event->name, 0);
	while (reading->body.left >= sizeof(uint64_t))
		print_row(reading, " <u64>");
}

static void print_thread_map(struct reading *reading)
{
	uint64_t count = reel_cursor_u64(&reading->body);
	reel_buffer_printf(reading->out, " nr: %" PRIu64 " thread%s: ", count, count == 1 ? "" : "s");
	for (uint64_t i = 0; i < count && !reading->body.failed; i++) {
		reel_buffer_printf(reading->out, "%s%d", i ? ", " : "", (int32_t)reel_cursor_u64(&reading->body));
		reel_cursor_bytes(&reading->body, THREAD_NAME_SIZE);
	}
}

static void print_cpu_map(struct reading *reading)
{
	enum { LIST, MASK, RANGE };
	struct reel_cursor *body = &reading->body;
	uint16_t form = reel_cursor_u16(body), count = reel_cursor_u16(body);
	REEL_LOCAL(reel_ranges) cpus = { 0 };
	bool has_room = true;
	if (form == RANGE) {
		uint16_t first = reel_cursor_u16(body), last = reel_cursor_u16(body);
		has_room = first > last || reel_ranges_add(&cpus, first, last);
	}
	for (unsigned i = 0; form == LIST && i < count && !body->failed; i++) {
		uint16_t cpu = reel_cursor_u16(body);
		has_room &= cpu == UINT16_MAX || reel_ranges_add(&cpus, cpu, cpu);
	}
	unsigned bits = form == MASK && reel_cursor_u16(body) == sizeof(uint32_t) ? 32 : 64;
	if (form == MASK && bits == 64)
		reel_cursor_u32(body);
	for (unsigned i = 0; form == MASK && i < count && !body->failed; i++) {
		uint64_t word = bits == 32 ? reel_cursor_u32(body) : reel_cursor_u64(body);
		for (unsigned bit = 0; bit < bits; bit++)
			has_room &= !(word >> bit & 1) || reel_ranges_add(&cpus, i * bits + bit, i * bits + bit);
	}
	reading->out->failed |= !has_room;
	reel_buffer_text(reading->out, cpus.ranges.count ? ": " : ": -1");
	reel_ranges_print(&cpus, reading->out);
}

static void print_feature(struct reading *reading)
{
	uint64_t id = reel_cursor_u64(&reading->body);
	const char *name = id < REEL_FEATURE_END && reading->body.left ? reel_feature_name((unsigned)id) : NULL;
	reel_buffer_printf(reading->out, " id: %" PRIu64 "%s%s", id, name ? " " : "", name ? name : "");
}

static void print_build_id(struct reading *reading)
{
	print_row(reading, " pid: <s32> ");
	struct reel_bytes id = reel_cursor_bytes(&reading->body, REEL_BUILD_ID_MAX);
	for (size_t i = 0; i < id.size; i++)
		reel_buffer_hex(reading->out, id.data[i], 2, '0');
	print_row(reading, "<-32> <t0>");
}

static void print_event_update(struct reading *reading)
{
	enum { UNIT, SCALE, NAME, CPUS };
	uint64_t kind = reel_cursor_u64(&reading->body);
	print_row(reading, kind == UNIT	 ? " id: <u64> unit: <t0>" :
			   kind == NAME	 ? " id: <u64> name: <t0>" :
			   kind == SCALE ? " id: <u64> scale" :
					   " id: <u64> cpus");
}

static const struct {
	const char *layout;
	void (*print)(struct reading *reading);
} printers[REEL_RECORD_USER_END] = {
	[REEL_RECORD_MMAP] = { .print = print_mmap },
	[REEL_RECORD_LOST] = { ": id:<u64>: lost:<u64>" },
	[REEL_RECORD_COMM] = { .print = print_comm },
	[REEL_RECORD_EXIT] = { .print = print_fork },
	[REEL_RECORD_THROTTLE] = { " time: <u64> id: <u64> stream_id: <u64>" },
	[REEL_RECORD_UNTHROTTLE] = { " time: <u64> id: <u64> stream_id: <u64>" },
	[REEL_RECORD_FORK] = { .print = print_fork },
	[REEL_RECORD_READ] = { .print = print_read },
	[REEL_RECORD_MMAP2] = { .print = print_mmap },
	[REEL_RECORD_AUX] = { .print = print_aux },
	[REEL_RECORD_ITRACE_START] = { " pid: <u32> tid: <u32>" },
	[REEL_RECORD_LOST_SAMPLES] = { .print = print_lost_samples },
	[REEL_RECORD_SWITCH] = { .print = print_switch },
	[REEL_RECORD_SWITCH_CPU_WIDE] = { .print = print_switch },
	[REEL_RECORD_NAMESPACES] = { .print = print_namespaces },
	[REEL_RECORD_KSYMBOL] = { " addr <h64> len <u32> type <u16> flags 0x<h16> name <t0>" },
	[REEL_RECORD_BPF_EVENT] = { " type <u16>, flags <u16>, id <u32>" },
	[REEL_RECORD_CGROUP] = { " cgroup: <u64> <t0>" },
	[REEL_RECORD_TEXT_POKE] = { " <h64> old len <u16> new len <u16>" },
	[REEL_RECORD_AUX_OUTPUT_HW_ID] = { " hw_id: <x64>" },
	[REEL_RECORD_CALLCHAIN_DEFERRED] = { " cookie: <x64> nr: <u64>" },
	[REEL_RECORD_HEADER_ATTR] = { " type: <u32> size: <u32> config: <x64> period: <u64> sample_type: <x64>" },
	[REEL_RECORD_HEADER_TRACING_DATA] = { " size: <u32>" },
	[REEL_RECORD_HEADER_BUILD_ID] = { .print = print_build_id },
	[REEL_RECORD_ID_INDEX] = { " nr: <u64>" },
	[REEL_RECORD_AUXTRACE_INFO] = { " type: <u32>" },
	[REEL_RECORD_AUXTRACE] = { " size: <x64>  offset: <x64>  ref: <x64>  idx: <u32>  tid: <s32>  cpu: <s32>" },
	[REEL_RECORD_AUXTRACE_ERROR] = { " type: <u32> code: <u32> cpu: <s32> pid: <s32> tid: <s32><-32> ip: <x64>" },
	[REEL_RECORD_THREAD_MAP] = { .print = print_thread_map },
	[REEL_RECORD_CPU_MAP] = { .print = print_cpu_map },
	[REEL_RECORD_STAT_CONFIG] = { " nr: <u64>" },
	[REEL_RECORD_STAT] = { " id: <u64> cpu: <s32> thread: <s32> value: <u64> enabled: <u64> running: <u64>" },
	[REEL_RECORD_STAT_ROUND] = { " type: <u64> time: <u64>" },
	[REEL_RECORD_EVENT_UPDATE] = { .print = print_event_update },
	[REEL_RECORD_TIME_CONV] = { " shift: <u64> mult: <u64> zero: <u64>" },
	[REEL_RECORD_HEADER_FEATURE] = { .print = print_feature },
};

const char *reel_record_short_name(uint32_t type)
{
	const char *name = reel_record_type_name(type);
	return name && strncmp(name, "HEADER_", strlen("HEADER_")) == 0 ? name + strlen("HEADER_") : name;
}

void reel_record_print(const struct reel_record *record, bool may_wrap, struct reel_buffer *out)
{
	if (!reel_record_short_name(record->type)) {
		reel_buffer_printf(out, "PERF_RECORD_UNKNOWN type: %u", record->type);
		return;
	}
	reel_buffer_text(out, "PERF_RECORD_");
	reel_buffer_text(out, reel_record_short_name(record->type));
	if (record->type >= REEL_COUNT(printers) || record->type == REEL_RECORD_SAMPLE)
		return;
	struct reading reading = { record, reel_record_body(record), out, may_wrap };
	size_t start = out->size;
	if (printers[record->type].print)
		printers[record->type].print(&reading);
	else if (printers[record->type].layout)
		print_row(&reading, printers[record->type].layout);
	if (reading.body.failed) {
		out->size = start;
		reel_buffer_text(out, " (malformed)");
	}
}
