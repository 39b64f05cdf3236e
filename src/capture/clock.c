#include "capture/clock.h"

#include <sys/mman.h>
#include <unistd.h>

#include "os/host_clock.h"

void reel_record_clock_init(struct reel_record_clock *clock, const struct reel_machine *machine,
			    const struct reel_attr *common)
{
	clock->is_estimated = !reel_attr_has(common, REEL_ATTR_USE_CLOCKID);
	clock->id = clock->is_estimated ? CLOCK_MONOTONIC : common->clockid;
	clock->offset = 0;
	reel_record_clock_follow(clock, machine);
}

void reel_record_clock_follow(struct reel_record_clock *clock, const struct reel_machine *machine)
{
	if (!clock->is_estimated)
		return;
	// Sample a page fault of our own, and read our clock right after it.
	struct reel_attr attr = { .type = PERF_TYPE_SOFTWARE,
				  .config = PERF_COUNT_SW_PAGE_FAULTS,
				  .sample_period = 1,
				  .sample_type = PERF_SAMPLE_TIME };
	reel_attr_set(&attr, REEL_ATTR_EXCLUDE_KERNEL, true);
	size_t page = sysconf(_SC_PAGESIZE);
	REEL_AUTO_CLOSE int fd = machine->open(machine->context, &attr, 0, -1, -1, 0);
	uint8_t *ring = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return;
	uint8_t *fresh = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (fresh != MAP_FAILED) {
		*(volatile uint8_t *)fresh = 1;
		uint64_t ours = reel_host_clock_now(clock->id);
		if (reel_load32(ring + page, false) == REEL_RECORD_SAMPLE)
			clock->offset = (int64_t)(reel_load64(ring + page + REEL_RECORD_HEADER_SIZE, false) - ours);
		munmap(fresh, page);
	}
	munmap(ring, 2 * page);
}

uint64_t reel_record_clock_now(const struct reel_record_clock *clock)
{
	return reel_host_clock_now(clock->id) + clock->offset;
}
