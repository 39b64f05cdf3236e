#include "text/header_text.h"

#include <inttypes.h>

#include "format/features.h"
#include "text/text.h"

#define MAX_IDS_LISTED 64

/** `names` has a word for each bit from the lowest on. Bits beyond them are shown as a number. */
static void print_bits(uint64_t bits, const char *names, const char *separator, const char *suffix,
		       struct reel_buffer *out)
{
	const char *before = "";
	for (uint64_t bit = 1; *names; bit <<= 1) {
		int length = (int)strcspn(names, " ");
		if (bits & bit) {
			reel_buffer_printf(out, "%s%.*s%s", before, length, names, suffix);
			before = separator;
		}
		bits &= ~bit;
		names += length + (names[length] == ' ');
	}
	if (bits)
		reel_buffer_printf(out, "%s%#" PRIx64, before, bits);
}

void reel_sample_type_print(uint64_t sample_type, struct reel_buffer *out)
{
	print_bits(
		sample_type,
		"IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER WEIGHT "
		"DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE "
		"WEIGHT_STRUCT",
		"|", "", out);
}

static void print_attr_flags(uint64_t flags, struct reel_buffer *out)
{
	const uint64_t precision = UINT64_C(3) << REEL_ATTR_PRECISE_LOW;
	if (flags & precision)
		reel_buffer_printf(out, ", precise_ip = %" PRIu64, (flags & precision) >> REEL_ATTR_PRECISE_LOW);
	if (flags & ~precision)
		reel_buffer_text(out, ", ");
	print_bits(
		flags & ~precision,
		"disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap comm freq "
		"inherit_stat enable_on_exec task watermark - - mmap_data sample_id_all exclude_host exclude_guest "
		"exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec use_clockid context_switch "
		"write_backward namespaces ksymbol bpf_event aux_output cgroup text_poke build_id inherit_thread "
		"remove_on_exec sigtrap defer_callchain defer_output",
		", ", " = 1", out);
}

void reel_attr_print(const struct reel_attr *attr, struct reel_buffer *out)
{
	reel_buffer_printf(out,
			   "type = %u, size = %u, config = %#" PRIx64 ", %s = %" PRIu64 ", sample_type = ", attr->type,
			   attr->size, attr->config,
			   reel_attr_has(attr, REEL_ATTR_FREQ) ? "sample_freq" : "sample_period", attr->sample_period);
	reel_sample_type_print(attr->sample_type, out);
	if (attr->read_format)
		reel_buffer_text(out, ", read_format = ");
	print_bits(attr->read_format, "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST", "|", "", out);
	print_attr_flags(attr->flags, out);
	const struct {
		const char *name;
		uint64_t value;
		bool is_hex;
	} rest[] = {
		{ "wakeup", attr->wakeup, false },
		{ "bp_type", attr->bp_type, false },
		{ "config1", attr->config1, true },
		{ "config2", attr->config2, true },
		{ "config3", attr->config3, true },
		{ "config4", attr->config4, true },
		{ "branch_sample_type", attr->branch_sample_type, true },
		{ "sample_regs_user", attr->sample_regs_user, true },
		{ "sample_stack_user", attr->sample_stack_user, false },
		{ "sample_regs_intr", attr->sample_regs_intr, true },
		{ "clockid", (uint32_t)attr->clockid, false },
		{ "sample_max_stack", attr->sample_max_stack, false },
		{ "aux_watermark", attr->aux_watermark, false },
		{ "aux_sample_size", attr->aux_sample_size, false },
	};
	for (size_t i = 0; i < REEL_COUNT(rest); i++)
		if (rest[i].value)
			reel_buffer_printf(out, rest[i].is_hex ? ", %s = %#" PRIx64 : ", %s = %" PRIu64, rest[i].name,
					   rest[i].value);
}

const char *reel_clock_name(uint32_t clockid)
{
	switch (clockid) {
	case CLOCK_REALTIME:
		return "realtime";
	case CLOCK_MONOTONIC:
		return "monotonic";
	case CLOCK_MONOTONIC_RAW:
		return "monotonic_raw";
	case CLOCK_BOOTTIME:
		return "boottime";
	case CLOCK_TAI:
		return "tai";
	default:
		return "unknown";
	}
}

static struct reel_cursor feature_cursor(const struct reel_meta *meta, unsigned feature)
{
	return reel_cursor_make(meta->features[feature].data, meta->features[feature].size, meta->swap);
}

bool reel_meta_memory(const struct reel_meta *meta, uint64_t *size)
{
	struct reel_cursor body = feature_cursor(meta, REEL_FEATURE_TOTAL_MEM);
	*size = reel_cursor_u64(&body);
	return !body.failed;
}

static void print_string(const struct reel_meta *meta, const char *key, unsigned feature, struct reel_buffer *out)
{
	const char *text = reel_meta_string(meta, feature);
	if (!text)
		return;
	reel_buffer_printf(out, "# %s : ", key);
	reel_text_name(out, text, 0);
	reel_buffer_char(out, '\n');
}

static void print_event(const struct reel_event *event, struct reel_buffer *out)
{
	reel_buffer_text(out, "# event : name = ");
	reel_text_name(out, event->name, 0);
	reel_buffer_text(out, ", , id = {");
	for (size_t i = 0; i < event->ids.count && i < MAX_IDS_LISTED; i++)
		reel_buffer_printf(out, "%s %" PRIu64, i ? "," : "", event->ids.items[i]);
	reel_buffer_text(out, event->ids.count > MAX_IDS_LISTED ? ", ... }, " : " }, ");
	reel_attr_print(&event->attr, out);
	reel_buffer_char(out, '\n');
}

static void print_times(const struct reel_meta *meta, struct reel_buffer *out)
{
	struct reel_cursor body = feature_cursor(meta, REEL_FEATURE_SAMPLE_TIME);
	uint64_t first = reel_cursor_u64(&body), last = reel_cursor_u64(&body);
	if (!body.failed && first <= last)
		reel_buffer_printf(
			out,
			"# time of first sample : %" PRIu64 ".%06" PRIu64 "\n# time of last sample : %" PRIu64
			".%06" PRIu64 "\n# sample duration : %10.3f ms\n",
			first / REEL_SECONDS(1), first % REEL_SECONDS(1) / REEL_US(1), last / REEL_SECONDS(1),
			last % REEL_SECONDS(1) / REEL_US(1), (double)(last - first) / REEL_MS(1));
	struct reel_clock_reference clock;
	if (reel_meta_clock(meta, &clock))
		reel_buffer_printf(out, "# clockid: %s (%u)\n# reference time: %s = %s (TOD) = %s (%s)\n",
				   reel_clock_name(clock.clockid), clock.clockid, reel_format_wall(clock.wall_ns).text,
				   reel_format_seconds(clock.wall_ns).text, reel_format_seconds(clock.clock_ns).text,
				   reel_clock_name(clock.clockid));
}

void reel_header_print(const struct reel_input *input, struct reel_buffer *out)
{
	const struct reel_meta *meta = input->meta;
	reel_buffer_text(out, "# ========\n");
	print_string(meta, "hostname", REEL_FEATURE_HOSTNAME, out);
	print_string(meta, "os release", REEL_FEATURE_OSRELEASE, out);
	print_string(meta, "perf version", REEL_FEATURE_VERSION, out);
	print_string(meta, "arch", REEL_FEATURE_ARCH, out);
	uint32_t available, online;
	if (reel_meta_cpus(meta, &available, &online))
		reel_buffer_printf(out, "# nrcpus online : %u\n# nrcpus avail : %u\n", online, available);
	print_string(meta, "cpudesc", REEL_FEATURE_CPUDESC, out);
	print_string(meta, "cpuid", REEL_FEATURE_CPUID, out);
	uint64_t memory;
	if (reel_meta_memory(meta, &memory))
		reel_buffer_printf(out, "# total memory : %" PRIu64 " kB\n", memory);
	if (meta->features[REEL_FEATURE_CMDLINE].data) {
		size_t start = out->size;
		reel_buffer_text(out, "# cmdline : ");
		reel_meta_print_cmdline(meta, out);
		reel_text_escape_from(out, start);
		reel_buffer_text(out, " \n");
	}
	REEL_EACH(event, &meta->events)
		print_event(*event, out);
	print_times(meta, out);
	reel_buffer_text(out, "# ========\n#\n");
}
