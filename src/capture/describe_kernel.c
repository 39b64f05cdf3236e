/* Where the kernel's code lies. It announces no map of its own, and only those BPF programs that load later. */
#include <inttypes.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/session.h"
#include "capture/state.h"
#include "elf/kallsyms.h"
#include "format/task_records.h"

#define MAX_BPF_FUNCTIONS 256
#define KSYMBOL_KIND_BPF 1

struct describer {
	const struct reel_capture *capture; // Both borrowed.
	struct reel_buffer *out;
	struct reel_origin origin;
};

static void add_map(const struct describer *describer, struct reel_mmap_record map)
{
	map.type = REEL_RECORD_MMAP2;
	map.misc = PERF_RECORD_MISC_KERNEL;
	map.pid = REEL_NO_ID;
	map.prot = PROT_READ | PROT_EXEC;
	reel_mmap_encode(&map, describer->capture->meta->events.items[0], &describer->origin, describer->out);
}

/** The size of the kernel's code, where we may see it; else 0. It spares the kernel printing all its symbols. */
static uint64_t code_size(void)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	char *lines = reel_pseudo_text(&buffer, AT_FDCWD, "/proc/iomem");
	while (lines) {
		char *line = strsep(&lines, "\n"), *dash;
		uint64_t first = strtoull(line, &dash, 16);
		if (first && *dash == '-' && strstr(line, " : Kernel code"))
			return strtoull(dash + 1, NULL, 16) + 1 - first;
	}
	return 0;
}

/** False if addresses are hidden from us. */
static bool add_kernel(const struct describer *describer)
{
	REEL_LOCAL(reel_kallsyms_reader) kallsyms = { 0 };
	REEL_AUTO(reel_error) ignored = reel_kallsyms_reader_open(&kallsyms);
	uint64_t text = 0, start = 0, end = 0, size = code_size();
	struct reel_kallsyms_line symbol;
	// Symbols come in order of address, so _text has been seen once one lies past _stext.
	while (!end && reel_kallsyms_reader_next(&kallsyms, &symbol)) {
		if (!strcmp(symbol.name, "_text"))
			text = symbol.address;
		else if (!strcmp(symbol.name, "_stext") && !(start = symbol.address))
			break;
		else if (!strcmp(symbol.name, "_etext"))
			end = symbol.address;
		else if (size && start && symbol.address > start)
			end = start + size;
	}
	struct reel_mmap_record map = { .path = text || !start ? "[kernel.kallsyms]_text" : "[kernel.kallsyms]_stext" };
	map.start = map.offset = text ? text : start;
	map.length = end > map.start ? end - map.start : 0;
	reel_machine_build_id(describer->capture->machine, "kernel/notes", &map.identity.build_id);
	add_map(describer, map);
	return map.start;
}

struct module {
	const char *name; // Borrowed.
	uint64_t start, size;
};

static int compare_modules(const void *a, const void *b)
{
	return REEL_COMPARE(((const struct module *)a)->start, ((const struct module *)b)->start);
}

static struct reel_error *add_modules(const struct describer *describer)
{
	// "NAME SIZE USERS DEPENDENTS STATE 0xADDRESS"
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	REEL_LOCAL_VEC(struct module) modules = { 0 };
	for (char *lines = reel_pseudo_text(&buffer, AT_FDCWD, "/proc/modules"); lines;) {
		char *rest = strsep(&lines, "\n");
		const char *name = strsep(&rest, " "), *address = rest ? strstr(rest, " 0x") : NULL;
		if (address)
			REEL_TRY_ALLOC(reel_vec_push(&modules, (struct module){ name, strtoull(address, NULL, 16),
										strtoull(rest, NULL, 10) }));
	}
	reel_vec_sort(&modules, compare_modules);
	REEL_EACH(module, &modules) {
		char name[80], notes[128];
		snprintf(name, sizeof name, "[%s]", module->name);
		snprintf(notes, sizeof notes, "module/%s/notes/.note.gnu.build-id", module->name);
		// The size includes a module's data, which newer kernels place apart from its code.
		uint64_t room = module == reel_vec_last(&modules) ? module->size : module[1].start - module->start;
		struct reel_mmap_record map = { .start = module->start,
						.length = REEL_MIN(module->size, room),
						.path = name };
		reel_machine_build_id(describer->capture->machine, notes, &map.identity.build_id);
		if (map.start)
			add_map(describer, map);
	}
	return NULL;
}

static long call_bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return syscall(SYS_bpf, command, attr, sizeof *attr);
}

/** Notes the length of each function of a BPF program under its address. */
static bool measure_program(uint32_t id, struct reel_table *lengths)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof attr);
	attr.prog_id = id;
	REEL_AUTO_CLOSE int fd = (int)call_bpf(BPF_PROG_GET_FD_BY_ID, &attr);
	uint64_t addresses[MAX_BPF_FUNCTIONS] = { 0 };
	uint32_t sizes[MAX_BPF_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = { .nr_jited_ksyms = MAX_BPF_FUNCTIONS,
				      .nr_jited_func_lens = MAX_BPF_FUNCTIONS,
				      .jited_ksyms = (uintptr_t)addresses,
				      .jited_func_lens = (uintptr_t)sizes };
	memset(&attr, 0, sizeof attr);
	attr.info.bpf_fd = fd;
	attr.info.info_len = sizeof info;
	attr.info.info = (uintptr_t)&info;
	if (fd < 0 || call_bpf(BPF_OBJ_GET_INFO_BY_FD, &attr))
		return true;
	for (size_t i = 0; i < MAX_BPF_FUNCTIONS && addresses[i]; i++) {
		union reel_value *length = reel_table_put(lengths, addresses[i]);
		if (!length)
			return false;
		length->number = sizes[i];
	}
	return true;
}

static struct reel_error *add_bpf_programs(const struct describer *describer)
{
	REEL_LOCAL(reel_table) lengths = { 0 };
	union bpf_attr attr;
	memset(&attr, 0, sizeof attr);
	for (; !call_bpf(BPF_PROG_GET_NEXT_ID, &attr); attr.start_id = attr.next_id)
		REEL_TRY_ALLOC(measure_program(attr.next_id, &lengths));
	// Only kallsyms has their whole names, and it does not tell their lengths.
	REEL_LOCAL(reel_kallsyms_reader) kallsyms = { 0 };
	REEL_AUTO(reel_error) ignored = lengths.count ? reel_kallsyms_reader_open(&kallsyms) : NULL;
	struct reel_kallsyms_line symbol;
	while (reel_kallsyms_reader_next(&kallsyms, &symbol)) {
		const union reel_value *length = symbol.module ? reel_table_find(&lengths, symbol.address) : NULL;
		if (!length)
			continue;
		const struct reel_ksymbol_record record = { .address = symbol.address,
							    .length = length->number,
							    .kind = KSYMBOL_KIND_BPF,
							    .name = symbol.name };
		reel_ksymbol_encode(&record, describer->capture->meta->events.items[0], &describer->origin,
				    describer->out);
	}
	return NULL;
}

struct reel_error *reel_capture_describe_kernel(struct reel_capture *capture, uint64_t time, struct reel_buffer *out)
{
	bool sees_kernel = false;
	REEL_EACH(event, &capture->meta->events)
		sees_kernel |= !reel_attr_has(&(*event)->attr, REEL_ATTR_EXCLUDE_KERNEL);
	if (!sees_kernel)
		return NULL;
	const struct describer describer = { capture, out, { .pid = REEL_NO_ID, .time = time } };
	if (!add_kernel(&describer)) {
		reel_note(capture->observer, "the kernel hides its addresses, so its functions get no names; "
					     "run as root or with CAP_SYSLOG, and with kernel.kptr_restrict below 2");
		return reel_buffer_check(out);
	}
	REEL_TRY(add_modules(&describer));
	REEL_TRY(add_bpf_programs(&describer));
	return reel_buffer_check(out);
}
