/* The numbers here are the recorded machine's, never this one's. They are the same on x86, ARM, RISC-V and s390. */
#include "text/syscall_text.h"

#include <inttypes.h>

#include "base/escape.h"
#include "text/call_paths.h"

enum {
	CURRENT_DIRECTORY = -100,
	MAX_ERRNO = 4095,
	FIRST_RESTART = 512,
	ACCESS_MODE = 3,
	FUTEX_COMMAND = 0x7f,
};

struct flag {
	uint32_t bits;
	const char *name;
};

static const struct flag open_flags[] = {
	{ 0100, "O_CREAT" },	   { 0200, "O_EXCL" },	      { 0400, "O_NOCTTY" },    { 01000, "O_TRUNC" },
	{ 02000, "O_APPEND" },	   { 04000, "O_NONBLOCK" },   { 04010000, "O_SYNC" },  { 010000, "O_DSYNC" },
	{ 01000000, "O_NOATIME" }, { 02000000, "O_CLOEXEC" }, { 010000000, "O_PATH" }, { 0 },
};
/** These four differ between architectures. */
static const struct flag usual_open_flags[] = {
	{ 040000, "O_DIRECT" },
	{ 0100000, "O_LARGEFILE" },
	{ 0200000, "O_DIRECTORY" },
	{ 0400000, "O_NOFOLLOW" },
	{ 0 },
};
static const struct flag arm_open_flags[] = {
	{ 040000, "O_DIRECTORY" },
	{ 0100000, "O_NOFOLLOW" },
	{ 0200000, "O_DIRECT" },
	{ 0400000, "O_LARGEFILE" },
	{ 0 },
};
static const struct flag protections[] = { { 1, "PROT_READ" }, { 2, "PROT_WRITE" }, { 4, "PROT_EXEC" }, { 0 } };
static const struct flag map_flags[] = {
	{ 0x1, "MAP_SHARED" },	   { 0x2, "MAP_PRIVATE" },     { 0x10, "MAP_FIXED" },
	{ 0x20, "MAP_ANONYMOUS" }, { 0x800, "MAP_DENYWRITE" }, { 0x8000, "MAP_POPULATE" },
	{ 0x20000, "MAP_STACK" },  { 0x40000, "MAP_HUGETLB" }, { 0 },
};
static const struct flag futex_flags[] = { { 0x80, "PRIVATE" }, { 0x100, "CLOCK_REALTIME" }, { 0 } };
static const struct flag no_flags[] = { { 0 } };

static const char *const access_modes[] = { "O_RDONLY", "O_WRONLY", "O_RDWR" };
static const char *const whences[] = { "SEEK_SET", "SEEK_CUR", "SEEK_END", "SEEK_DATA", "SEEK_HOLE" };
static const char *const futex_commands[] = { "WAIT",	     "WAKE",	    "FD",	  "REQUEUE",
					      "CMP_REQUEUE", "WAKE_OP",	    "LOCK_PI",	  "UNLOCK_PI",
					      "TRYLOCK_PI",  "WAIT_BITSET", "WAKE_BITSET" };
static const char *const signals[] = {
	"0",	     "SIGHUP",	"SIGINT",    "SIGQUIT", "SIGILL",   "SIGTRAP", "SIGABRT", "SIGBUS",
	"SIGFPE",    "SIGKILL", "SIGUSR1",   "SIGSEGV", "SIGUSR2",  "SIGPIPE", "SIGALRM", "SIGTERM",
	"SIGSTKFLT", "SIGCHLD", "SIGCONT",   "SIGSTOP", "SIGTSTP",  "SIGTTIN", "SIGTTOU", "SIGURG",
	"SIGXCPU",   "SIGXFSZ", "SIGVTALRM", "SIGPROF", "SIGWINCH", "SIGIO",   "SIGPWR",  "SIGSYS",
};
/** A call that a signal interrupts leaves the kernel with one of these, and is then restarted or fails with EINTR. */
static const char *const restarts[] = { "ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND", "ENOIOCTLCMD",
					"ERESTART_RESTARTBLOCK" };

static void print_signed(int64_t value, struct reel_buffer *out)
{
	reel_buffer_text(out, value < 0 ? "-" : "");
	reel_buffer_decimal(out, value < 0 ? -(uint64_t)value : (uint64_t)value, 0, ' ');
}

static void print_hex(uint64_t value, struct reel_buffer *out)
{
	reel_buffer_text(out, value ? "0x" : "");
	reel_buffer_hex(out, value, 0, ' ');
}

static void print_choice(const char *const *names, size_t count, uint32_t value, struct reel_buffer *out)
{
	if (value < count)
		reel_buffer_text(out, names[value]);
	else
		print_signed((int32_t)value, out);
}

/** Takes the flags that it has names for out of *value. `start` is where the argument's text begins. */
static void print_flags(const struct flag *flags, uint32_t *value, size_t start, struct reel_buffer *out)
{
	for (; flags->name; flags++) {
		if ((*value & flags->bits) != flags->bits)
			continue;
		reel_buffer_text(out, out->size > start ? "|" : "");
		reel_buffer_text(out, flags->name);
		*value &= ~flags->bits;
	}
}

static void print_last_flags(const struct flag *flags, uint32_t value, size_t start, struct reel_buffer *out)
{
	print_flags(flags, &value, start, out);
	if (!value && out->size > start)
		return;
	reel_buffer_text(out, out->size > start ? "|" : "");
	print_hex(value, out);
}

static void print_open_flags(uint32_t value, const char *arch, struct reel_buffer *out)
{
	size_t start = out->size;
	print_choice(access_modes, REEL_COUNT(access_modes), value & ACCESS_MODE, out);
	value &= ~(uint32_t)ACCESS_MODE;
	print_flags(open_flags, &value, start, out);
	bool is_arm = arch && (!strncmp(arch, "arm", 3) || !strncmp(arch, "aarch64", 7));
	bool is_unusual = !arch || !strncmp(arch, "ppc", 3);
	print_last_flags(is_arm ? arm_open_flags : is_unusual ? no_flags : usual_open_flags, value, start, out);
}

static bool is(struct reel_bytes word, const char *name)
{
	return word.size == strlen(name) && !memcmp(word.data, name, word.size);
}

static void print_named(struct reel_bytes word, uint64_t value, const char *arch, struct reel_buffer *out)
{
	size_t start = out->size;
	if (is(word, "dfd") && (int32_t)value == CURRENT_DIRECTORY) {
		reel_buffer_text(out, "AT_FDCWD");
	} else if (is(word, "fd") || is(word, "dfd")) {
		print_signed((int32_t)value, out);
	} else if (is(word, "sig")) {
		print_choice(signals, REEL_COUNT(signals), (uint32_t)value, out);
	} else if (is(word, "whence")) {
		print_choice(whences, REEL_COUNT(whences), (uint32_t)value, out);
	} else if (is(word, "oflags")) {
		print_open_flags((uint32_t)value, arch, out);
	} else if (is(word, "prot") || is(word, "mflags")) {
		print_last_flags(is(word, "prot") ? protections : map_flags, (uint32_t)value, start, out);
	} else if (is(word, "futex_op")) {
		print_choice(futex_commands, REEL_COUNT(futex_commands), value & FUTEX_COMMAND, out);
		print_last_flags(futex_flags, (uint32_t)value & ~(uint32_t)FUTEX_COMMAND, start, out);
	} else {
		reel_buffer_decimal(out, value, 0, ' ');
	}
}

static void print_path(const char *path, struct reel_buffer *out)
{
	reel_buffer_char(out, '"');
	reel_escape_name(out, path);
	reel_buffer_char(out, '"');
}

static void print_argument(struct reel_bytes word, uint64_t value, struct reel_bytes paths, const char *arch,
			   struct reel_buffer *out)
{
	uint8_t form = word.data[0];
	size_t skip = strchr("*#-+0", form) ? 1 : is(word, "oflags") || is(word, "mflags");
	reel_buffer_add(out, word.data + skip, word.size - skip);
	reel_buffer_text(out, ": ");
	if (form == '*' && !value)
		reel_buffer_text(out, "NULL");
	else if (form == '*' && reel_call_path_at(paths, value))
		print_path(reel_call_path_at(paths, value), out);
	else if (form == '*' || form == '#')
		print_hex(value, out);
	else if (form == '-' || form == '+')
		print_signed(form == '-' ? (int32_t)value : (int64_t)value, out);
	else if (form == '0')
		reel_buffer_printf(out, "%#" PRIo32, (uint32_t)(uint16_t)value);
	else
		print_named(word, value, arch, out);
}

void reel_syscall_print_arguments(const char *signature, const uint64_t arguments[REEL_SYSCALL_ARGUMENTS],
				  struct reel_bytes paths, const char *arch, struct reel_buffer *out)
{
	const char *at = signature ? strchr(signature, ' ') : NULL;
	for (size_t i = 0; i < REEL_SYSCALL_ARGUMENTS && (!signature || (at && at[1] != '=')); i++) {
		reel_buffer_text(out, i ? ", " : "");
		if (!signature) {
			print_hex(arguments[i], out);
			continue;
		}
		at++;
		print_argument((struct reel_bytes){ (const uint8_t *)at, strcspn(at, " ") }, arguments[i], paths, arch,
			       out);
		at = strchr(at, ' ');
	}
}

int reel_syscall_error(int64_t result)
{
	return result < 0 && result >= -MAX_ERRNO ? (int)-result : 0;
}

void reel_syscall_print_result(const char *signature, int64_t result, struct reel_buffer *out)
{
	int error = reel_syscall_error(result);
	if (error >= FIRST_RESTART && error < FIRST_RESTART + (int)REEL_COUNT(restarts))
		reel_buffer_printf(out, "? %s (interrupted by a signal)", restarts[error - FIRST_RESTART]);
	else if (error && strerrorname_np(error))
		reel_buffer_printf(out, "-1 %s (%s)", strerrorname_np(error), strerrordesc_np(error));
	else if (!error && signature && strstr(signature, "=*"))
		print_hex((uint64_t)result, out);
	else
		print_signed(result, out);
}
