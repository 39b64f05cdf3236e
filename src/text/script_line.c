#include "text/script_line.h"

#include <inttypes.h>
#include <stdio.h>

#include "format/task_records.h"
#include "text/record_text.h"
#include "text/sample_text.h"
#include "text/text.h"

#define COMM_WIDTH 16
#define NARROW_COMM_WIDTH 8
#define MISC_WIDTH 6
#define NUMBER_WIDTH 16
#define PERIOD_WIDTH 10
#define FLAGS_WIDTH 24
#define BRANCH_FIELDS (REEL_SCRIPT_BRSTACK | REEL_SCRIPT_BRSTACKSYM | REEL_SCRIPT_BRSTACKOFF)
/** These need the whole sample decoded. */
#define FIELDS_BEFORE_IP (REEL_SCRIPT_ADDR | REEL_SCRIPT_DATA_SRC | REEL_SCRIPT_WEIGHT | REEL_SCRIPT_INS_LAT)
#define FIELDS_AFTER_IP                                                                                                \
	(BRANCH_FIELDS | REEL_SCRIPT_IREGS | REEL_SCRIPT_UREGS | REEL_SCRIPT_PHYS_ADDR | REEL_SCRIPT_DATA_PAGE_SIZE |  \
	 REEL_SCRIPT_CODE_PAGE_SIZE)

static bool shows(const struct reel_script_line *line, uint32_t fields)
{
	return line->event->fields & fields;
}

/* The columns that every line starts with */

static void print_comm(const struct reel_script_line *line, const char *comm, uint32_t tid)
{
	char name[COMM_WIDTH] = "";
	if (!comm) {
		snprintf(name, sizeof name, ":%d", (int32_t)tid);
		comm = name;
	}
	if (line->options->latency) {
		char cut[NARROW_COMM_WIDTH + 1] = "";
		memcpy(cut, comm, strnlen(comm, NARROW_COMM_WIDTH));
		reel_text_name(line->out, cut, NARROW_COMM_WIDTH);
	} else {
		reel_text_name(line->out, comm, line->event->shows_stack ? 0 : COMM_WIDTH);
	}
	reel_buffer_char(line->out, ' ');
}

static void print_ids(const struct reel_script_line *line, const struct reel_origin *origin)
{
	int width = line->options->like_perf_7 ? 7 : 5;
	bool shows_pid = shows(line, REEL_SCRIPT_PID);
	reel_text_signed(line->out, (int32_t)(shows_pid ? origin->pid : origin->tid), width);
	if (shows_pid && shows(line, REEL_SCRIPT_TID)) {
		reel_buffer_char(line->out, '/');
		size_t start = line->out->size;
		reel_text_signed(line->out, (int32_t)origin->tid, 0);
		reel_buffer_fill(line->out, ' ', reel_sub_saturating(width, line->out->size - start));
	}
	reel_buffer_char(line->out, ' ');
}

static void print_cpu(const struct reel_script_line *line, uint32_t cpu)
{
	if (line->options->latency || (int32_t)cpu < 0) {
		reel_buffer_printf(line->out, line->options->latency ? "%3d " : "[%03d] ", (int32_t)cpu);
		return;
	}
	reel_buffer_char(line->out, '[');
	reel_buffer_decimal(line->out, cpu, 3, '0');
	reel_buffer_text(line->out, "] ");
}

static void print_misc(const struct reel_script_line *line)
{
	static const char *const modes[REEL_MISC_CPUMODE + 1] = { "", "K", "U", "H", "G", "g", "", "" };
	uint32_t type = line->record->type;
	uint16_t misc = reel_record_misc(line->record);
	const char *flag = "";
	if ((type == REEL_RECORD_MMAP || type == REEL_RECORD_MMAP2) && misc & REEL_MISC_MMAP_DATA)
		flag = "M";
	else if (type == REEL_RECORD_COMM && misc & REEL_MISC_COMM_EXEC)
		flag = "E";
	else if ((type == REEL_RECORD_SWITCH || type == REEL_RECORD_SWITCH_CPU_WIDE) && misc & REEL_MISC_SWITCH_OUT)
		flag = misc & REEL_MISC_SWITCH_PREEMPTED ? "Sp" : "S";
	const char *mode = modes[misc & REEL_MISC_CPUMODE];
	reel_buffer_printf(line->out, "%s%-*s", mode, MISC_WIDTH - (int)strlen(mode), flag);
}

static void print_time_of_day(const struct reel_script_line *line, uint64_t time)
{
	uint64_t wall = time + (uint64_t)line->event->wall_offset, fraction = wall % REEL_SECONDS(1);
	time_t seconds = (time_t)(wall / REEL_SECONDS(1));
	struct tm fields;
	char date[64] = "";
	if (localtime_r(&seconds, &fields))
		strftime(date, sizeof date, "%F %T", &fields);
	bool in_ns = line->options->in_ns;
	reel_buffer_printf(line->out, "%s.%0*" PRIu64 " ", date, in_ns ? 9 : 6,
			   in_ns ? fraction : fraction / REEL_US(1));
}

static void print_start(const struct reel_script_line *line, const struct reel_origin *origin)
{
	if (shows(line, REEL_SCRIPT_PID | REEL_SCRIPT_TID))
		print_ids(line, origin);
	if (shows(line, REEL_SCRIPT_CPU))
		print_cpu(line, origin->cpu);
	if (shows(line, REEL_SCRIPT_MISC))
		print_misc(line);
	if (shows(line, REEL_SCRIPT_TOD))
		print_time_of_day(line, line->record->key.time);
	if (shows(line, REEL_SCRIPT_TIME)) {
		reel_text_time(line->out, line->time, line->options->in_ns);
		reel_buffer_text(line->out, ": ");
	}
}

/* Samples */

static unsigned cpumode_of(const struct reel_record *record)
{
	return reel_record_misc(record) & REEL_MISC_CPUMODE;
}

/** Unlike a sample's ip, these addresses come without a mode: they can be the process's or the kernel's. */
static struct reel_frame resolve_any(const struct reel_script_line *line, uint64_t address)
{
	struct reel_frame frame;
	struct reel_resolver *resolver = line->thread->resolver;
	reel_resolver_frame(resolver, line->tasks, line->record, PERF_RECORD_MISC_USER, address, &frame);
	if (!frame.mapping)
		reel_resolver_frame(resolver, line->tasks, line->record, PERF_RECORD_MISC_KERNEL, address, &frame);
	return frame;
}

static void print_data_address(const struct reel_script_line *line, uint64_t address)
{
	const struct reel_attr *attr = &line->record->event->attr;
	bool is_fault = attr->type == PERF_TYPE_SOFTWARE &&
			(attr->config == PERF_COUNT_SW_PAGE_FAULTS || attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
			 attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
	if (is_fault) {
		struct reel_frame frame = resolve_any(line, address);
		reel_frame_print(&line->thread->names, &frame, line->event->frame_parts & ~REEL_FRAME_SOURCE,
				 line->out);
	} else {
		reel_buffer_hex(line->out, address, NUMBER_WIDTH, ' ');
	}
}

static void print_before_ip(const struct reel_script_line *line, const struct reel_sample *sample)
{
	bool has_weight_parts = line->record->event->attr.sample_type & PERF_SAMPLE_WEIGHT_STRUCT;
	if (shows(line, REEL_SCRIPT_ADDR))
		print_data_address(line, sample->addr);
	if (shows(line, REEL_SCRIPT_DATA_SRC)) {
		reel_buffer_printf(line->out, "%16" PRIx64 " ", sample->data_src);
		reel_data_source_print(sample->data_src, line->out);
	}
	if (shows(line, REEL_SCRIPT_WEIGHT))
		reel_buffer_decimal(line->out, has_weight_parts ? (uint32_t)sample->weight : sample->weight,
				    NUMBER_WIDTH, ' ');
	if (shows(line, REEL_SCRIPT_INS_LAT))
		reel_buffer_decimal(line->out, (uint16_t)(sample->weight >> 32), NUMBER_WIDTH, ' ');
}

static void print_branch_end(const struct reel_script_line *line, uint64_t address)
{
	struct reel_buffer *out = line->out;
	struct reel_frame frame = { .address = address };
	if (!shows(line, REEL_SCRIPT_BRSTACK) || shows(line, REEL_SCRIPT_DSO))
		frame = resolve_any(line, address);
	if (shows(line, REEL_SCRIPT_BRSTACK) || !shows(line, REEL_SCRIPT_BRSTACKSYM)) {
		reel_buffer_text(out, "0x");
		reel_buffer_hex(out, shows(line, REEL_SCRIPT_BRSTACK) ? address : frame.address, 0, ' ');
	} else {
		reel_text_name(out, frame.function->name, 0);
		if (frame.function->is_known)
			reel_buffer_printf(out, "+0x%" PRIx64, frame.offset);
	}
	if (shows(line, REEL_SCRIPT_DSO)) {
		reel_buffer_text(out, line->options->like_perf_7 ? " (" : "(");
		reel_text_name(out, frame.function->dso->path, 0);
		reel_buffer_char(out, ')');
	}
}

static void print_branches(const struct reel_script_line *line, struct reel_words branches)
{
	static const char *const speculations[] = { "/-", "/SPEC_WRONG_PATH", "/NON_SPEC_CORRECT_PATH",
						    "/SPEC_CORRECT_PATH" };
	bool shows_names = !shows(line, REEL_SCRIPT_BRSTACK) && shows(line, REEL_SCRIPT_BRSTACKSYM);
	for (size_t i = 0; i < branches.count / 3; i++) {
		struct reel_branch branch = reel_branch_at(branches, i);
		reel_buffer_text(line->out, shows_names ? "" : " ");
		print_branch_end(line, branch.from);
		reel_buffer_char(line->out, '/');
		print_branch_end(line, branch.to);
		reel_branch_print_flags(&branch, line->out);
		reel_buffer_text(line->out, line->options->like_perf_7 ? speculations[branch.speculation] : "");
		reel_buffer_char(line->out, ' ');
	}
}

static void print_after_ip(const struct reel_script_line *line, const struct reel_sample *sample)
{
	const struct reel_event *event = line->record->event;
	if (shows(line, REEL_SCRIPT_IREGS))
		reel_regs_print(event->meta, &sample->intr_regs, event->attr.sample_regs_intr, line->out);
	if (shows(line, REEL_SCRIPT_UREGS))
		reel_regs_print(event->meta, &sample->user_regs, event->attr.sample_regs_user, line->out);
	if (shows(line, BRANCH_FIELDS))
		print_branches(line, sample->branches);
	if (shows(line, REEL_SCRIPT_PHYS_ADDR))
		reel_buffer_hex(line->out, sample->phys_addr, NUMBER_WIDTH, ' ');
	if (shows(line, REEL_SCRIPT_DATA_PAGE_SIZE)) {
		reel_buffer_char(line->out, ' ');
		reel_page_size_print(sample->data_page_size, line->out);
	}
	if (shows(line, REEL_SCRIPT_CODE_PAGE_SIZE)) {
		reel_buffer_char(line->out, ' ');
		reel_page_size_print(sample->code_page_size, line->out);
	}
}

static size_t frames_up_to(const struct reel_intern *last_functions, struct reel_stack stack)
{
	for (size_t i = 0; i < stack.count; i++) {
		const char *name = stack.frames[i].function->name;
		if (reel_intern_find(last_functions, name, strlen(name)) != REEL_INTERN_NONE)
			return i + 1;
	}
	return stack.count;
}

static void print_location(const struct reel_script_line *line)
{
	struct reel_script_thread *thread = line->thread;
	const struct reel_record *record = line->record;
	if (line->event->shows_stack) {
		struct reel_stack stack = reel_resolver_stack(thread->resolver, line->tasks, record);
		if (line->options->max_stack)
			stack = reel_stack_innermost(stack, line->options->max_stack);
		if (line->options->last_functions.strings.count)
			stack.count = frames_up_to(&line->options->last_functions, stack);
		reel_buffer_char(line->out, '\n');
		reel_stack_print(&thread->names, stack, line->event->frame_parts, line->out);
		return;
	}
	reel_buffer_char(line->out, ' ');
	if (!(line->event->frame_parts & ~(REEL_FRAME_ABSOLUTE | REEL_FRAME_WHOLE_PATH))) {
		reel_buffer_hex(line->out, reel_sample_ip(record), NUMBER_WIDTH, ' ');
		return;
	}
	struct reel_frame frame;
	reel_resolver_frame(thread->resolver, line->tasks, record, cpumode_of(record), reel_sample_ip(record), &frame);
	reel_frame_print(&thread->names, &frame, line->event->frame_parts, line->out);
}

static bool has_bpf_output(const struct reel_event *event)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_BPF_OUTPUT &&
	       event->attr.sample_type & PERF_SAMPLE_RAW && !reel_event_has_payload(event);
}

void reel_script_print_sample(const struct reel_script_line *line)
{
	const struct reel_record *record = line->record;
	struct reel_buffer *out = line->out;
	struct reel_origin origin = { .pid = reel_sample_pid(record),
				      .tid = reel_sample_tid(record),
				      .cpu = reel_sample_cpu(record) };
	if (shows(line, REEL_SCRIPT_COMM))
		print_comm(line, reel_resolver_task(line->thread->resolver, line->tasks, record)->comm, origin.tid);
	print_start(line, &origin);
	if (shows(line, REEL_SCRIPT_PERIOD)) {
		reel_buffer_decimal(out, line->period, PERIOD_WIDTH, ' ');
		reel_buffer_char(out, ' ');
	}
	if (shows(line, REEL_SCRIPT_EVENT))
		reel_buffer_add(out, line->event->label.data, line->event->label.size);
	if (shows(line, REEL_SCRIPT_FLAGS))
		reel_buffer_fill(out, ' ', FLAGS_WIDTH);
	if (shows(line, REEL_SCRIPT_TRACE))
		reel_payload_print(line->payloads, record, &(struct reel_namer){ line->thread->resolver, line->tasks },
				   out);

	struct reel_sample sample;
	bool is_decoded = shows(line, FIELDS_BEFORE_IP | FIELDS_AFTER_IP) && reel_sample_decode(record, &sample);
	if (is_decoded)
		print_before_ip(line, &sample);
	if (shows(line, REEL_SCRIPT_IP))
		print_location(line);
	if (is_decoded)
		print_after_ip(line, &sample);
	if (shows(line, REEL_SCRIPT_BPF_OUTPUT) && has_bpf_output(record->event))
		reel_bytes_print(reel_sample_raw(record), "      BPF output: ", out);
	reel_buffer_char(out, '\n');
}

/* Other records */

/** Whose name heads the line: the thread that the record is about, which need not be the one that was running. */
static struct reel_origin find_subject(const struct reel_record *record, struct reel_origin origin)
{
	struct reel_cursor body = reel_record_body(record);
	uint32_t type = record->type;
	if ((reel_record_changes_tasks(type) && type != REEL_RECORD_KSYMBOL) || type == REEL_RECORD_NAMESPACES) {
		origin.pid = reel_cursor_u32(&body);
		if (type == REEL_RECORD_FORK || type == REEL_RECORD_EXIT)
			reel_cursor_u32(&body);
		origin.tid = reel_cursor_u32(&body);
	}
	return origin;
}

void reel_script_print_other(const struct reel_script_line *line)
{
	const struct reel_record *record = line->record;
	if (record->type < REEL_RECORD_KERNEL_END) {
		struct reel_origin origin = reel_record_origin(record), subject = find_subject(record, origin);
		struct reel_task task;
		reel_tasks_find(line->tasks, subject.pid, subject.tid, record->key, &task);
		if (shows(line, REEL_SCRIPT_COMM))
			print_comm(line, task.comm ? task.comm : subject.tid ? NULL : "swapper", subject.tid);
		subject.cpu = 0;
		print_start(line, record->event->layout.trailer_size ? &origin : &subject);
	}
	if (record->type == REEL_RECORD_LOST)
		reel_buffer_printf(line->out, "PERF_RECORD_LOST lost %" PRIu64, reel_lost_count(record));
	else
		reel_record_print(record, true, line->out);
	reel_buffer_char(line->out, '\n');
}
