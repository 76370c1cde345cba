static void *shared_memory(size_t size)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		finish("mmap failed");
	return start;
}

/* A process or thread that the steps make. This is in shared memory. */
struct worker {
	long long pid;
	struct worker *process;
	siginfo_t end;
	_Atomic int own_id, reaped;
#ifdef IDLE
	_Atomic int state, line, result;
	char text[VALUE_SIZE];
#endif
};

enum { IDLE, BUSY, ASKED };

static struct worker *workers;
static __thread struct worker *me;

static __thread void (*background)(void);

#ifdef IDLE
/* A worker is told the line of a step, and steps(line) runs just that call. */
#endif
static void *serve(void *worker)
{
	me = worker;
	me->own_id = syscall(SYS_gettid);
#ifdef background
	background = NULL;
#endif
#ifdef IDLE
	for (value = me->text;;) {
		if (me->state == ASKED) {
			me->state = BUSY;
			*value = 0;
			me->result = steps(me->line) < 0 ? errno : 0;
			me->state = IDLE;
#endif
#ifdef background
		} else if (background) {
			background();
#endif
#ifdef IDLE
		} else {
			syscall(SYS_futex, &me->state, FUTEX_WAIT, IDLE, NULL);
		}
	}
#else
	for (;;)
		pause();
#endif
	return NULL;
}

#define die_with_parent() prctl(PR_SET_PDEATHSIG, SIGKILL)

/* Every process is a child of the main one, whoever makes it. */
static int spawn_with(struct worker *w, unsigned long long flags, int cgroup_fd)
{
	struct clone_args args = {
		.flags = flags | (me ? CLONE_PARENT : 0),
		.exit_signal = me ? 0 : SIGCHLD,
		.cgroup = flags & CLONE_INTO_CGROUP ? cgroup_fd : 0,
	};
	long pid;

	w->process = w;
	pid = syscall(SYS_clone3, &args, sizeof(args));
	if (pid < 0)
		return errno == ENOSYS || errno == E2BIG ? lacking(NO_FEATURE, "clone3") : -1;
	if (!pid) {
		for (int signo = SIGHUP; !me && signo <= SIGTERM; signo++)
			signal(signo, SIG_DFL);
		die_with_parent();
		serve(w);
	}
	w->pid = pid;
	return 0;
}

#define spawn(w) spawn_with(w, 0, -1)

static int spawn_in(struct worker *w, const char *cgroup, unsigned long long flags)
{
	int fd = open(cgroup, O_RDONLY);

	return fd < 0 ? -1 : close_after(fd, spawn_with(w, flags | CLONE_INTO_CGROUP, fd));
}

static int start_thread(struct worker *w)
{
	pthread_attr_t attr;
	pthread_t thread;
	int code;

	w->process = me->process;
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 256 << 10);
	code = pthread_create(&thread, &attr, serve, w);
	if (code)
		return fail(code);
	for (long long since = now(); !w->own_id;)
		if (!try_again(since))
			return fail(SILENT);
	w->pid = w->own_id;
	return 0;
}

/* The letter in /proc/PID/stat, or "gone". */
static int task_state(int pid)
{
	char path[64], *name_end;

	sprintf(path, "/proc/%d/task/%d/stat", pid, pid);
	if (read_file(path) || !(name_end = strrchr(value, ')')))
		return give_text("gone");
	name_end[3] = 0;
	return give_text(name_end + 2);
}

static int is_dead(struct worker *w)
{
	int dead = !task_state(w->pid) && strchr("ZXg", *value);

	*value = 0;
	return dead;
}

/* A requeue to the same address counts the sleepers, and wakes none. */
static int is_responsive(struct worker *w)
{
	return yes_or_no(w->state == IDLE && syscall(SYS_futex, &w->state, FUTEX_REQUEUE, 0, 1, &w->state) == 1);
}

/* A removed cgroup goes offline after a grace period. So does a marker, whose end can be seen. */
static int settle(void)
{
	mkdir("../settle", 0755);
	for (int round = 0; round < 3; round++) {
		long long since = now();

		if (round && (mkdir("../settle/marker", 0755) || rmdir("../settle/marker")))
			return -1;
		while (read_key("../settle/cgroup.stat", "nr_dying_descendants") || atoi(value))
			if (!try_again(since))
				return fail(SILENT);
#ifdef workers
		for (struct worker *w = workers; w < workers + WORKERS; w++)
			while (w->pid && !task_state(w->pid) && strchr("RDX", *value))
				if (!try_again(since))
					return fail(SILENT);
#endif
	}
	return give_text("");
}

static int await_state(struct worker *w, int state)
{
	for (long long since = now(); w->state > state;) {
		if (!try_again(since) || interrupted)
			return fail(SILENT);
		if (w->state > state && is_dead(w) && w->state > state)
			return fail(DEAD);
	}
	return 0;
}

/* Returns once the worker has taken the step. */
static int ask(struct worker *w, int line)
{
	if (await_state(w, IDLE))
		return -1;
	w->line = line;
	w->state = ASKED;
	syscall(SYS_futex, &w->state, FUTEX_WAKE, 1);
	return await_state(w, BUSY);
}

static int result_of(struct worker *w)
{
	return await_state(w, IDLE) ?: give_text(w->text) ?: w->result ? fail(w->result) : 0;
}

/* Has a worker begin a call, and then makes a call of its own. */
#define START(w, call, then) \
	if (0) { case __LINE__: return (call); } else \
		last_step = #w ": " #call, *value = 0, err = (ask(w, __LINE__) ?: (then)) < 0 ? errno : 0

/* As RUN, in a worker. */
#define IN(w, call) START(w, call, result_of(w))

#define SET_UP_IN(w, call) IN(w, call); go_on_if(!err)

/* A vfork blocks its caller, so the child tells its id itself. */
static int await_vfork(struct worker *parent, struct worker *child)
{
	for (long long since = now(); !child->own_id;)
		if (parent->state == IDLE || is_dead(parent) || !try_again(since))
			return result_of(parent);
	child->pid = child->own_id;
	return 0;
}

/* Leaves the zombie. */
static int has_ended(struct worker *w)
{
	siginfo_t *end = &w->process->end;

	if (!w->process->reaped)
		waitid(P_PID, w->process->pid, end, WEXITED | WNOHANG | WNOWAIT);
	return end->si_pid && end->si_code != CLD_TRAPPED;
}

static int await_thread_exit(struct worker *w)
{
	for (long long since = now(); !is_dead(w);)
		if (!try_again(since))
			return fail(SILENT);
	return 0;
}

static int await_exit(struct worker *w)
{
	for (long long since = now(); !has_ended(w);)
		if (!try_again(since) || interrupted)
			return fail(SILENT);
	return 0;
}

static int fate(struct worker *w)
{
	static const char *const names[] = {
		"?", "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV",
		"USR2", "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU",
		"URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
	};
	siginfo_t *end = w->pid ? &w->process->end : NULL;

	if (!end)
		return fail(DEAD);
	if (!has_ended(w))
		return give_text("alive");
	if (end->si_code == CLD_EXITED)
		return give_text(fmt("exited %d", end->si_status));
	return give_text(fmt("killed SIG%s", names[end->si_status < 32 ? end->si_status : 0]));
}

static int reap(struct worker *w)
{
	if (w->pid && await_exit(w))
		return -1;
	if (w->pid && !w->process->reaped++)
		waitpid(w->process->pid, NULL, 0);
	return fate(w);
}

static void kill_workers(void)
{
	for (struct worker *w = workers; workers && w < workers + WORKERS; w++)
		if (w->process == w && !w->reaped && (w->pid ?: w->own_id) > 1)
			kill(w->pid ?: w->own_id, SIGKILL);
}

static void reap_workers(void)
{
	for (long long since = now(); waitpid(-1, NULL, WNOHANG) >= 0 && try_again(since);)
		;
}

/* A worker that answers is alive, and not stopped. */
#define ping() 0

static int in_background(void (*work)(void))
{
	background = work;
	return 0;
}

static void spin(void)
{
}

/* Being traced, the new program stops before its first instruction. */
static int exec_stopped(void)
{
	char *environment[] = { "REPRO_EXECUTED=1", NULL };

	return ptrace(PTRACE_TRACEME, 0, NULL, NULL) ?:
	       execle("/proc/self/exe", "repro", NULL, environment);
}

static int block_signals(void)
{
	sigset_t all;

	sigfillset(&all);
	return sigprocmask(SIG_BLOCK, &all, NULL);
}

static int become(uid_t id)
{
	if (setgroups(0, NULL) && errno != EPERM)
		return -1;
	return setresgid(id, id, id) ?: setresuid(id, id, id) ?:
	       prctl(PR_SET_DUMPABLE, 1) ?: die_with_parent();
}

static int drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[2] = { 0 };

	return syscall(SYS_capset, &header, none);
}

static __thread int has_own_mounts;

static int own_namespaces(int flags)
{
	char *uid_map = fmt("0 %d 1", geteuid()), *gid_map = fmt("0 %d 1", getegid());

	if (unshare(flags))
		return -1;
	if (flags & CLONE_NEWUSER && (write_file("/proc/self/setgroups", "deny") ?:
				      write_file("/proc/self/uid_map", uid_map) ?:
				      write_file("/proc/self/gid_map", gid_map)))
		return -1;
	if (flags & CLONE_NEWNS && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		return -1;
	has_own_mounts |= flags & CLONE_NEWNS;
	return 0;
}

static int join_fd(int fd, int type)
{
#ifdef has_own_mounts
	has_own_mounts = 0;
#endif
	return setns(fd, type);
}

static int join_namespace(int pid, const char *kind)
{
	int fd = open(fmt("/proc/%d/ns/%s", pid, kind), O_RDONLY);

	return fd < 0 ? -1 : close_after(fd, join_fd(fd, 0));
}

static int cgroup_of(const char *task)
{
	char *line;

	if (read_file(fmt("/proc/%s/cgroup", task)))
		return -1;
	line = strstr(fmt("\n%s", value), "\n0::");
	return line ? give_text(strtok(line + 4, "\n")) : fail(ENODATA);
}

/*
 * A splice from a pipe into a full socket sleeps with the pipe's lock held.
 * Whoever writes to the pipe then waits in state D, until the holder is killed.
 */
static int lock_pipe[2], lock_sockets[2];

static int make_lock(void)
{
	static const char filler[4096];
	int least = 0;

	if (pipe(lock_pipe) || write_fd(lock_pipe[1], "x") ||
	    socketpair(AF_UNIX, SOCK_DGRAM, 0, lock_sockets) ||
	    setsockopt(lock_sockets[0], SOL_SOCKET, SO_SNDBUF, &least, sizeof(least)))
		return -1;
	while (send(lock_sockets[0], filler, sizeof(filler), MSG_DONTWAIT) > 0)
		;
	return 0;
}

static int hold_lock(void)
{
	return splice(lock_pipe[0], NULL, lock_sockets[0], NULL, 1, 0);
}

static int await_lock(void)
{
	return write_fd(lock_pipe[1], "x");
}
