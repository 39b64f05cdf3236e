#include "sched/wait_rules.h"

#include <fnmatch.h>

#define CALL_PREFIX "syscall:"

struct builtin_rule {
	enum reel_wait_kind kind;
	const char *const *patterns; // Ends with NULL.
};

#define RULE(kind, ...)                                                                                                \
	{                                                                                                              \
		kind, (const char *const[])                                                                            \
		{                                                                                                      \
			__VA_ARGS__, NULL                                                                              \
		}                                                                                                      \
	}

/** Functions that tell more than the thread's state or its system call. */
static const struct builtin_rule function_rules[] = {
	RULE(REEL_WAIT_STOPPED, "__refrigerator", "do_freezer_trap"),
	RULE(REEL_WAIT_PAGE, "handle_mm_fault", "do_user_addr_fault", "do_page_fault", "handle_userfault"),
	RULE(REEL_WAIT_CHILD, "wait_for_vfork_done", "kernel_clone", "pthread_join", "__pthread_clockjoin_ex"),
	// The kernel's own locks.
	RULE(REEL_WAIT_LOCK, "rwsem_down_*", "__mutex_lock*", "percpu_rwsem_wait"),
	// C libraries, Rust and Abseil.
	RULE(REEL_WAIT_LOCK, "*pthread_mutex_*lock*", "*pthread_rwlock_*lock*", "__lll_lock_wait*",
	     "*::Mutex::lock_contended*", "*::RwLock::*_contended*", "*::RawMutex::lock_slow*",
	     "*::RawRwLock::lock_*_slow*", "absl::*Mutex::LockSlow*"),
	// PostgreSQL, nginx and InnoDB.
	RULE(REEL_WAIT_LOCK, "ProcSleep", "LWLockAcquire*", "LWLockWaitForVar", "LockBufferForCleanup",
	     "ngx_shmtx_lock", "lock_wait_suspend_thread*"),
	// HotSpot: a synchronized block, and a thread that is held at a safepoint.
	RULE(REEL_WAIT_LOCK, "ObjectMonitor::enter*", "ObjectMonitor::EnterI*", "SafepointSynchronize::block*"),
	RULE(REEL_WAIT_WORK, "pthread_cond_*wait*", "sem_*wait*"),
};

static const char *const loop_calls[] = { "epoll_wait", "epoll_pwait",	  "epoll_pwait2",    "poll",
					  "ppoll",	"select",	  "ppoll_time64",    "_newselect",
					  "pselect6",	"io_uring_enter", "pselect6_time64", NULL };

static const struct builtin_rule call_rules[] = {
	{ REEL_WAIT_WORK, loop_calls },
	RULE(REEL_WAIT_LOCK, "flock", "fcntl", "fcntl64"),
	RULE(REEL_WAIT_DISK, "fsync", "fdatasync", "sync", "syncfs", "sync_file_range", "msync"),
	RULE(REEL_WAIT_WORK, "futex*", "accept*", "sem*op*", "msgrcv", "mq_timedreceive*", "io_*getevents*", "pause",
	     "rt_sigsuspend", "rt_sigtimedwait*"),
	RULE(REEL_WAIT_SLEEP, "*nanosleep*"),
	RULE(REEL_WAIT_CHILD, "wait4", "waitid", "waitpid", "vfork"),
	RULE(REEL_WAIT_PEER, "read", "readv", "recv*", "write", "writev", "send*", "connect", "splice"),
};

/** Gives the kind before the '=', and in *pattern what follows that. REEL_WAIT_UNKNOWN if `text` is no rule. */
static enum reel_wait_kind parse(const char *text, const char **pattern)
{
	text += strspn(text, " \t");
	size_t length = strcspn(text, "= \t");
	const char *sign = text + length + strspn(text + length, " \t");
	*pattern = *sign == '=' ? sign + 1 + strspn(sign + 1, " \t") : "";
	for (unsigned kind = REEL_WAIT_UNKNOWN + 1; **pattern && kind < REEL_WAIT_KINDS; kind++)
		if (strlen(reel_wait_kind_name(kind)) == length && !strncmp(text, reel_wait_kind_name(kind), length))
			return kind;
	return REEL_WAIT_UNKNOWN;
}

struct reel_error *reel_wait_rule_check(const char *text)
{
	const char *pattern;
	if (parse(text, &pattern))
		return NULL;
	return reel_error_new(REEL_ERR_USAGE,
			      "'%s' is not KIND=FUNCTION or KIND=" CALL_PREFIX "NAME, where KIND is work, sleep, peer, "
			      "child, lock, disk, page or stopped",
			      text);
}

static bool matches(const char *pattern, const char *name)
{
	// Nearly every comparison fails at the first character, and fnmatch is slow to get there.
	return name && *name && (*pattern == *name || strchr("*?[\\", *pattern)) && !fnmatch(pattern, name, 0);
}

static bool matches_function(const char *pattern, const struct reel_wait_evidence *evidence)
{
	for (size_t i = 0; i < evidence->function_count; i++)
		if (matches(pattern, evidence->functions[i]))
			return true;
	return false;
}

static bool matches_call(const char *pattern, const struct reel_wait_evidence *evidence)
{
	return matches(pattern, evidence->call);
}

static enum reel_wait_kind look_up(const struct builtin_rule *rules, size_t count,
				   bool (*fits)(const char *, const struct reel_wait_evidence *),
				   const struct reel_wait_evidence *evidence)
{
	for (size_t i = 0; i < count; i++)
		for (const char *const *pattern = rules[i].patterns; *pattern; pattern++)
			if (fits(*pattern, evidence))
				return rules[i].kind;
	return REEL_WAIT_UNKNOWN;
}

enum reel_wait_kind reel_wait_classify(const struct reel_wait_rules *rules, const struct reel_wait_evidence *evidence)
{
	if (evidence->state == 'T' || evidence->state == 't' || evidence->is_frozen)
		return REEL_WAIT_STOPPED;
	for (size_t i = 0; rules && i < rules->count; i++) {
		const char *pattern;
		enum reel_wait_kind kind = parse(rules->texts[i], &pattern);
		bool is_call = !strncmp(pattern, CALL_PREFIX, strlen(CALL_PREFIX));
		if (is_call ? matches_call(pattern + strlen(CALL_PREFIX), evidence) :
			      matches_function(pattern, evidence))
			return kind;
	}
	enum reel_wait_kind kind = look_up(function_rules, REEL_COUNT(function_rules), matches_function, evidence);
	if (kind)
		return kind;
	kind = look_up(call_rules, REEL_COUNT(call_rules), matches_call, evidence);
	if (evidence->state == 'D' && kind != REEL_WAIT_CHILD)
		return REEL_WAIT_DISK;
	return evidence->is_held ? REEL_WAIT_LOCK : kind;
}

const char *reel_wait_loop_call(size_t index)
{
	return index < REEL_COUNT(loop_calls) ? loop_calls[index] : NULL;
}
