/* What existed before a session began: tasks, maps, the kernel and BPF programs. */
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/machine.h"
#include "elf/elf_id.h"
#include "format/task_records.h"
#include "support/self_recording.h"

static void own_threads_and_maps_are_described(void **state)
{
	struct self_run *run = *state;
	prctl(PR_SET_NAME, "a) b\n(c");
	self_begin(run);
	assert_ok(reel_capture_describe_tasks(run->capture, 77, &run->bytes));
	assert_int_equal(self_time_of_name(run, "a) b\n(c"), 77);
	REEL_AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct reel_build_id id = { 0 };
	reel_build_id_from_file(self, &id);
	size_t found = 0;
	struct reel_record record;
	struct reel_mmap_record map;
	for (size_t at = 0; self_next_record(run, &at, REEL_RECORD_MMAP2, &record);) {
		require(reel_mmap_decode(&record, &map));
		assert_int_equal(map.pid, getpid());
		if ((uintptr_t)self_touch_as_thread - map.start < map.length) {
			assert_non_null(strstr(map.path, "test_capture_describe"));
			assert_memory_equal(&map.identity.build_id, &id, sizeof id);
			found++;
		}
	}
	assert_int_equal(found, 1);
}

static void the_kernel_map_covers_its_code(void **state)
{
	struct self_run *run = *state;
	if (geteuid())
		skip();
	run->request.text = "cpu-clock";
	self_begin(run);
	assert_ok(reel_capture_describe_kernel(run->capture, 1, &run->bytes));
	struct reel_record record;
	struct reel_mmap_record map;
	size_t at = 0;
	require(self_next_record(run, &at, REEL_RECORD_MMAP2, &record) && reel_mmap_decode(&record, &map));
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *symbols = reel_pseudo_text(&buffer, AT_FDCWD, "/proc/kallsyms"),
		   *end = strstr(symbols, " _etext\n");
	require(end);
	uint64_t end_address = strtoull((char *)memrchr(symbols, '\n', end - symbols) + 1, NULL, 16);
	assert_int_equal(map.offset, map.start);
	assert_in_range(map.start + map.length, end_address, end_address + REEL_MIB(64));
}

/** A socket filter that is attached to nothing. */
static int load_program(const char *name)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K }, { .code = BPF_JMP | BPF_EXIT } };
	union bpf_attr attr;
	memset(&attr, 0, sizeof attr);
	attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	attr.insn_cnt = REEL_COUNT(code);
	attr.insns = (uintptr_t)code;
	attr.license = (uintptr_t) "MIT";
	snprintf(attr.prog_name, sizeof attr.prog_name, "%s", name);
	return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
}

static void bpf_programs_are_named_whenever_they_were_loaded(void **state)
{
	struct self_run *run = *state;
	REEL_AUTO_CLOSE int early = load_program("reel_early");
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *symbols = early < 0 || geteuid() ? NULL : reel_pseudo_text(&buffer, AT_FDCWD, "/proc/kallsyms");
	if (!symbols || !strstr(symbols, "_reel_early\t")) {
		reel_buffer_release(&buffer);
		skip();
	}
	run->request.text = "cpu-clock";
	self_begin(run);
	assert_ok(reel_capture_describe_kernel(run->capture, 1, &run->bytes));
	REEL_AUTO_CLOSE int late = load_program("reel_late");
	assert_true(late >= 0);
	self_finish(run);
	size_t found[2] = { 0 };
	struct reel_record record;
	struct reel_ksymbol_record symbol;
	for (size_t at = 0; self_next_record(run, &at, REEL_RECORD_KSYMBOL, &record);) {
		require(reel_ksymbol_decode(&record, &symbol) && symbol.address && symbol.length);
		found[0] += strstr(symbol.name, "_reel_early") != NULL;
		found[1] += strstr(symbol.name, "_reel_late") != NULL;
	}
	assert_true(found[0] && found[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SELF_TEST(own_threads_and_maps_are_described),
		SELF_TEST(the_kernel_map_covers_its_code),
		SELF_TEST(bpf_programs_are_named_whenever_they_were_loaded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
