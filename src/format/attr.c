#include "format/attr.h"

#include <inttypes.h>

/* Where each member is stored. The flags are bit-fields, and are converted apart. */
static const struct member {
	uint8_t stored, size, member;
} members[] = {
#define MEMBER(name, stored)                                                                                           \
	{                                                                                                              \
		stored, sizeof(((struct reel_attr *)0)->name), offsetof(struct reel_attr, name)                        \
	}
	MEMBER(type, 0),
	MEMBER(size, 4),
	MEMBER(config, 8),
	MEMBER(sample_period, 16),
	MEMBER(sample_type, 24),
	MEMBER(read_format, 32),
	MEMBER(wakeup, 48),
	MEMBER(bp_type, 52),
	MEMBER(config1, 56),
	MEMBER(config2, 64),
	MEMBER(branch_sample_type, 72),
	MEMBER(sample_regs_user, 80),
	MEMBER(sample_stack_user, 88),
	MEMBER(clockid, 92),
	MEMBER(sample_regs_intr, 96),
	MEMBER(aux_watermark, 104),
	MEMBER(sample_max_stack, 108),
	MEMBER(aux_sample_size, 112),
	MEMBER(aux_action, 116),
	MEMBER(sig_data, 120),
	MEMBER(config3, 128),
	MEMBER(config4, 136),
};

enum { SIZE_OFFSET = 4, FLAGS_OFFSET = 40, FLAG_BITS = 64 };

static void copy_member(uint8_t *to, const uint8_t *from, size_t size, bool swap)
{
	for (size_t i = 0; i < size; i++)
		to[i] = from[swap ? size - 1 - i : i];
}

/* A big-endian compiler fills each byte from its top, and also stores the two bits of precise_ip high one first. */
static unsigned stored_bit(unsigned flag, bool swap)
{
	if (swap == REEL_HOST_BIG_ENDIAN)
		return flag;
	if (flag == REEL_ATTR_PRECISE_LOW || flag == REEL_ATTR_PRECISE_HIGH)
		flag = REEL_ATTR_PRECISE_LOW + REEL_ATTR_PRECISE_HIGH - flag;
	return flag ^ 7;
}

bool reel_attr_decode(struct reel_bytes bytes, bool swap, struct reel_attr *attr)
{
	*attr = (struct reel_attr){ 0 };
	if (bytes.size < REEL_ATTR_MIN_SIZE)
		return false;
	uint32_t size = reel_load32(bytes.data + SIZE_OFFSET, swap);
	size = size ? size : REEL_ATTR_MIN_SIZE;
	if (size < REEL_ATTR_MIN_SIZE || size > bytes.size)
		return false;
	for (const struct member *member = members; member < members + REEL_COUNT(members); member++)
		if (member->stored + member->size <= size)
			copy_member((uint8_t *)attr + member->member, bytes.data + member->stored, member->size, swap);
	for (unsigned flag = 0; flag < FLAG_BITS; flag++) {
		unsigned bit = stored_bit(flag, swap);
		reel_attr_set(attr, flag, bytes.data[FLAGS_OFFSET + bit / 8] >> bit % 8 & 1);
	}
	for (size_t at = REEL_ATTR_KNOWN_SIZE; at < size; at++)
		attr->has_unknown_tail |= bytes.data[at] != 0;
	attr->size = size;
	return true;
}

static void store(const struct reel_attr *attr, bool swap, uint8_t bytes[REEL_ATTR_KNOWN_SIZE])
{
	memset(bytes, 0, REEL_ATTR_KNOWN_SIZE);
	for (const struct member *member = members; member < members + REEL_COUNT(members); member++)
		copy_member(bytes + member->stored, (const uint8_t *)attr + member->member, member->size, swap);
	for (unsigned flag = 0; flag < FLAG_BITS; flag++) {
		unsigned bit = stored_bit(flag, swap);
		bytes[FLAGS_OFFSET + bit / 8] |= reel_attr_has(attr, flag) << bit % 8;
	}
}

uint32_t reel_attr_shortest_size(const struct reel_attr *attr)
{
	enum { NEVER_USED = 88 };
	uint8_t bytes[REEL_ATTR_KNOWN_SIZE];
	store(attr, false, bytes);
	uint32_t size = REEL_ATTR_KNOWN_SIZE;
	while (size > REEL_ATTR_MIN_SIZE && !bytes[size - 1])
		size--;
	size = reel_align8(size);
	return size == NEVER_USED ? size + 8 : size;
}

void reel_attr_encode(const struct reel_attr *attr, uint32_t size, struct reel_buffer *out)
{
	uint8_t bytes[REEL_ATTR_KNOWN_SIZE];
	store(attr, out->swap, bytes);
	reel_store32(bytes + SIZE_OFFSET, size, out->swap);
	reel_buffer_add(out, bytes, REEL_MIN(size, sizeof bytes));
	reel_buffer_fill(out, 0, reel_sub_saturating(size, sizeof bytes));
}

static bool add_cache_name(uint64_t config, struct reel_buffer *out)
{
	static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node" };
	static const char *const accesses[][2] = { { "loads", "load-misses" },
						   { "stores", "store-misses" },
						   { "prefetches", "prefetch-misses" } };
	uint8_t cache = config, operation = config >> 8, result = config >> 16;
	if (cache >= REEL_COUNT(caches) || operation >= REEL_COUNT(accesses) || result > 1)
		return false;
	reel_buffer_printf(out, "%s-%s", caches[cache], accesses[operation][result]);
	return true;
}

static void add_modifiers(const struct reel_attr *attr, struct reel_buffer *out)
{
	static const struct {
		enum reel_attr_flag excluded;
		char letter;
	} modes[] = { { REEL_ATTR_EXCLUDE_KERNEL, 'k' },
		      { REEL_ATTR_EXCLUDE_USER, 'u' },
		      { REEL_ATTR_EXCLUDE_HV, 'h' } };
	char letters[8];
	size_t count = 0;
	for (size_t i = 0; i < REEL_COUNT(modes); i++)
		if (!reel_attr_has(attr, modes[i].excluded))
			letters[count++] = modes[i].letter;
	if (count == REEL_COUNT(modes))
		count = 0;
	for (unsigned precision = attr->flags >> REEL_ATTR_PRECISE_LOW & 3; precision; precision--)
		letters[count++] = 'p';
	if (count) {
		reel_buffer_char(out, ':');
		reel_buffer_add(out, letters, count);
	}
}

void reel_attr_name(const struct reel_attr *attr, struct reel_buffer *out)
{
	static const char *const hardware[] = {
		"cycles",	 "instructions", "cache-references",	    "cache-misses",	      "branches",
		"branch-misses", "bus-cycles",	 "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles",
	};
	static const char *const software[] = {
		"cpu-clock",	    "task-clock",   "page-faults",  "context-switches",
		"cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
		"emulation-faults", "dummy",	    "bpf-output",   "cgroup-switches",
	};
	uint32_t number = attr->config; // The high half names the PMU of a hybrid machine.
	if (attr->type == PERF_TYPE_HARDWARE && number < REEL_COUNT(hardware))
		reel_buffer_text(out, hardware[number]);
	else if (attr->type == PERF_TYPE_SOFTWARE && attr->config < REEL_COUNT(software))
		reel_buffer_text(out, software[attr->config]);
	else if (attr->type == PERF_TYPE_RAW)
		reel_buffer_printf(out, "raw 0x%" PRIx64, attr->config);
	else if (attr->type == PERF_TYPE_TRACEPOINT)
		reel_buffer_printf(out, "tracepoint-%" PRIu64, attr->config);
	else if (attr->type == PERF_TYPE_BREAKPOINT)
		reel_buffer_printf(out, "mem:0x%" PRIx64, attr->config1);
	else if (attr->type != PERF_TYPE_HW_CACHE || !add_cache_name(attr->config, out))
		reel_buffer_printf(out, "pmu%u-0x%" PRIx64, attr->type, attr->config);
	add_modifiers(attr, out);
}
