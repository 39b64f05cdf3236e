/* perf_event_attr of any length and byte order. */
#pragma once

#include "base/buffer.h"
#include "format/abi.h"

#define REEL_ATTR_MIN_SIZE 64
#define REEL_ATTR_KNOWN_SIZE 144

struct reel_attr {
	uint32_t type;
	uint32_t size; // As it was read. Encoding does not use it.
	uint64_t config;
	uint64_t sample_period; // A frequency, with REEL_ATTR_FREQ.
	uint64_t sample_type, read_format;
	uint64_t flags; // Bit n is enum reel_attr_flag n, on every machine.
	uint32_t wakeup, bp_type;
	uint64_t config1, config2, branch_sample_type, sample_regs_user;
	uint32_t sample_stack_user;
	int32_t clockid;
	uint64_t sample_regs_intr;
	uint32_t aux_watermark;
	uint16_t sample_max_stack;
	uint32_t aux_sample_size, aux_action;
	uint64_t sig_data, config3, config4;
	bool has_unknown_tail; // It had non-zero bytes past the fields above.
};

static inline bool reel_attr_has(const struct reel_attr *attr, enum reel_attr_flag flag)
{
	return attr->flags >> flag & 1;
}

static inline void reel_attr_set(struct reel_attr *attr, enum reel_attr_flag flag, bool on)
{
	attr->flags = (attr->flags & ~(UINT64_C(1) << flag)) | (uint64_t)on << flag;
}

/** Reads the attr at the start of `bytes`, as far as its own size says. False if that size is impossible. */
bool reel_attr_decode(struct reel_bytes bytes, bool swap, struct reel_attr *attr);
/** The shortest size that a kernel has used and that covers every non-zero field. */
uint32_t reel_attr_shortest_size(const struct reel_attr *attr);
/** Appends `size` bytes in the buffer's byte order. In host order they are what perf_event_open takes. */
void reel_attr_encode(const struct reel_attr *attr, uint32_t size, struct reel_buffer *out);
/** perf's name for an event that a recording does not name, such as "cycles:u". */
void reel_attr_name(const struct reel_attr *attr, struct reel_buffer *out);
