#include "text/dump.h"

#include <ctype.h>
#include <inttypes.h>

#include "expr/glob.h"
#include "format/counters.h"
#include "text/payload.h"
#include "text/printer.h"
#include "text/record_text.h"
#include "text/sample_text.h"
#include "text/text.h"

#define UNKNOWN_TYPE 0 // No record has this type, so it can stand for those that have no name.

struct dump {
	const struct reel_dump_options *options; // Borrowed.
	const struct reel_recording *recording;	 // Borrowed.
	const struct reel_payloads *payloads;	 // Borrowed.
	bool shows_cpu, shows_file;
	bool shows_type[REEL_RECORD_USER_END];
};

static bool choose_type(struct dump *dump, const char *pattern)
{
	if (strncmp(pattern, "PERF_RECORD_", strlen("PERF_RECORD_")) == 0)
		pattern += strlen("PERF_RECORD_");
	bool is_found = false;
	for (uint32_t type = 0; type < REEL_RECORD_USER_END; type++) {
		const char *name = type == UNKNOWN_TYPE ? "UNKNOWN" : reel_record_short_name(type);
		if (name && reel_glob_matches((struct reel_bytes){ (const uint8_t *)pattern, strlen(pattern) },
					      (struct reel_bytes){ (const uint8_t *)name, strlen(name) }))
			is_found = dump->shows_type[type] = true;
	}
	return is_found;
}

static struct reel_error *choose_types(struct dump *dump, const char *list)
{
	REEL_AUTO_FREE char *copy = strdup(list);
	REEL_TRY_ALLOC(copy);
	for (char *at = copy; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	for (char *rest = copy, *pattern; (pattern = strsep(&rest, ","));)
		if (!choose_type(dump, pattern))
			return reel_error_new(
				REEL_ERR_USAGE,
				"--type: no type of record is called '%s'; try SAMPLE, COMM, MMAP* or LOST*", pattern);
	return NULL;
}

static void print_hex(const char *label, uint64_t value, struct reel_buffer *out)
{
	reel_buffer_text(out, label);
	reel_text_hex(out, value);
}

static void print_decimal(const char *label, uint64_t value, struct reel_buffer *out)
{
	reel_buffer_text(out, label);
	reel_buffer_decimal(out, value, 0, ' ');
}

static void print_chain(const struct dump *dump, struct reel_words chain, struct reel_buffer *out)
{
	print_decimal(" chain: nr:", chain.count, out);
	for (size_t i = 0; i < chain.count && !dump->options->hide_stacks; i++) {
		reel_buffer_char(out, i ? ',' : ' ');
		reel_buffer_hex(out, reel_words_at(chain, i), 0, ' ');
	}
}

static void print_branches(const struct dump *dump, struct reel_words branches, struct reel_buffer *out)
{
	print_decimal(" branches: nr:", branches.count / 3, out);
	for (size_t i = 0; i < branches.count / 3 && !dump->options->hide_stacks; i++) {
		struct reel_branch branch = reel_branch_at(branches, i);
		print_hex(i ? "," : " ", branch.from, out);
		print_hex("/", branch.to, out);
		reel_branch_print_flags(&branch, out);
	}
}

static void print_counters(const struct reel_record *record, struct reel_buffer *out)
{
	size_t count = reel_sample_counter_count(record);
	for (size_t i = 0; i < count; i++) {
		struct reel_counter counter = reel_sample_counter(record, i);
		print_decimal(i ? "," : " read: ", counter.id, out);
		print_decimal("=", counter.value, out);
	}
}

static void print_regs(const char *label, const struct reel_event *event, const struct reel_regs *regs, uint64_t mask,
		       struct reel_buffer *out)
{
	if (!regs->abi)
		return;
	reel_buffer_text(out, label);
	reel_regs_print(event->meta, regs, mask, out);
}

static void print_plain_fields(uint64_t has, const struct reel_sample *sample, struct reel_buffer *out)
{
	const struct {
		uint64_t bits;
		const char *label;
		uint64_t value;
		bool is_hex;
	} fields[] = {
		{ PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER, " id: ", sample->origin.id, false },
		{ PERF_SAMPLE_STREAM_ID, " stream_id: ", sample->origin.stream_id, false },
		{ PERF_SAMPLE_WEIGHT, " weight: ", sample->weight, false },
		{ PERF_SAMPLE_WEIGHT_STRUCT, " weight: ", (uint32_t)sample->weight, false },
		{ PERF_SAMPLE_WEIGHT_STRUCT, ",", (uint16_t)(sample->weight >> 32), true },
		{ PERF_SAMPLE_WEIGHT_STRUCT, ",", sample->weight >> 48, true },
		{ PERF_SAMPLE_DATA_SRC, " data_src: ", sample->data_src, true },
		{ PERF_SAMPLE_TRANSACTION, " transaction: ", sample->transaction, true },
		{ PERF_SAMPLE_PHYS_ADDR, " phys_addr: ", sample->phys_addr, true },
		{ PERF_SAMPLE_CGROUP, " cgroup: ", sample->cgroup, false },
		{ PERF_SAMPLE_DATA_PAGE_SIZE, " data_page_size: ", sample->data_page_size, false },
		{ PERF_SAMPLE_CODE_PAGE_SIZE, " code_page_size: ", sample->code_page_size, false },
		{ PERF_SAMPLE_STACK_USER, " user_stack_size: ", sample->user_stack.size, false },
		{ PERF_SAMPLE_AUX, " aux_size: ", sample->aux.size, false },
		{ PERF_SAMPLE_RAW, " raw_size: ", sample->raw.size, false },
	};
	for (size_t i = 0; i < REEL_COUNT(fields); i++)
		if (has & fields[i].bits)
			(fields[i].is_hex ? print_hex : print_decimal)(fields[i].label, fields[i].value, out);
}

/** Up to the address this is perf's line. What perf puts on further lines follows on the same one. */
static void print_sample(const struct dump *dump, const struct reel_record *record, struct reel_buffer *out)
{
	const struct reel_event *event = record->event;
	uint64_t has = event->attr.sample_type;
	struct reel_sample sample;
	if (!reel_sample_decode(record, &sample)) {
		reel_buffer_text(out, "PERF_RECORD_SAMPLE (malformed)");
		return;
	}
	reel_buffer_text(out, "PERF_RECORD_SAMPLE(IP, 0x");
	reel_buffer_hex(out, sample.misc, 0, ' ');
	reel_buffer_text(out, "): ");
	reel_text_signed(out, (int32_t)sample.origin.pid, 0);
	reel_buffer_char(out, '/');
	reel_text_signed(out, (int32_t)sample.origin.tid, 0);
	print_hex(": ", sample.ip, out);
	print_decimal(" period: ", sample.period, out);
	print_hex(" addr: ", sample.addr, out);
	reel_buffer_text(out, " event: ");
	reel_text_name(out, event->name, 0);
	print_plain_fields(has, &sample, out);
	print_counters(record, out);
	if (has & PERF_SAMPLE_CALLCHAIN)
		print_chain(dump, sample.callchain, out);
	if (has & PERF_SAMPLE_BRANCH_STACK)
		print_branches(dump, sample.branches, out);
	print_regs(" user_regs:", event, &sample.user_regs, event->attr.sample_regs_user, out);
	print_regs(" intr_regs:", event, &sample.intr_regs, event->attr.sample_regs_intr, out);
	if (reel_event_has_payload(event)) {
		reel_buffer_text(out, " trace: ");
		reel_payload_print(dump->payloads, record, NULL, out);
	}
}

static void print_place(const struct dump *dump, const struct reel_record *record, struct reel_buffer *out)
{
	bool has_origin = record->type < REEL_RECORD_KERNEL_END;
	struct reel_origin origin = has_origin ? reel_record_origin(record) : (struct reel_origin){ 0 };
	const char *file;
	uint64_t offset;
	reel_recording_locate(dump->recording, record, &file, &offset);
	if (dump->shows_cpu) {
		reel_text_signed(out, (int32_t)origin.cpu, 0);
		reel_buffer_char(out, ' ');
	}
	print_decimal("", origin.time, out);
	print_hex(" ", offset, out);
	if (dump->shows_file) {
		reel_buffer_char(out, '@');
		reel_text_name(out, file, 0);
	}
	print_hex(" [", reel_load16(record->data + 6, record->event->layout.swap), out);
	reel_buffer_text(out, "]: ");
}

static struct reel_error *print_record(void *context, unsigned worker, const struct reel_batch *batch, size_t index,
				       struct reel_buffer *out)
{
	(void)worker;
	const struct dump *dump = context;
	const struct reel_record *record = &batch->records.items[index];
	if (!dump->shows_type[reel_record_type_name(record->type) ? record->type : UNKNOWN_TYPE])
		return NULL;
	print_place(dump, record, out);
	if (record->type == REEL_RECORD_SAMPLE)
		print_sample(dump, record, out);
	else
		reel_record_print(record, false, out);
	if (record->type < REEL_RECORD_KERNEL_END && reel_record_misc(record) & REEL_MISC_RESTATED)
		reel_buffer_text(out, " (restated)");
	// The payload behind an AUXTRACE record can be gigabytes, and is no part of it.
	size_t size = REEL_MIN(record->size, reel_load16(record->data + 6, record->event->layout.swap));
	if (dump->options->show_bytes)
		reel_bytes_print((struct reel_bytes){ record->data, size }, ".  ", out);
	reel_buffer_char(out, '\n');
	return NULL;
}

struct reel_error *reel_dump_write(struct reel_query *query, const struct reel_dump_options *options, int fd)
{
	const struct reel_recording *recording = query->recording;
	REEL_AUTO(reel_payloads) payloads = reel_payloads_new();
	struct dump dump = { .options = options, .recording = recording, .payloads = payloads };
	REEL_AUTO(reel_printer) printer = reel_printer_new(fd, recording->threads, print_record, &dump);
	REEL_TRY_ALLOC(payloads && printer);
	REEL_TRY(choose_types(&dump, options->types ? options->types : "*"));
	REEL_EACH(part, &recording->parts) {
		REEL_TRY(reel_payloads_add(payloads, part->input->meta));
		dump.shows_file |= recording->parts.count > 1 || part->input->file_count > 1;
		REEL_EACH(event, &part->input->meta->events)
			dump.shows_cpu |= (*event)->layout.cpu != 0;
	}
	struct reel_pass pass = { .order = options->in_file_order ? REEL_ORDER_FILE : REEL_ORDER_TIME,
				  .as_stored = true,
				  .phase = "printing" };
	reel_printer_join(printer, &pass);
	return reel_query_run(query, &pass);
}
