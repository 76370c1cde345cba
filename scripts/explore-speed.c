/* The peer of scripts/explore-speed.py: the system calls of explore's steps and readings, and nothing else. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* STEPS and FILES. */
#include "program.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define MUST(call) ((call) < 0 ? (perror(#call), exit(1)) : (void)0)

static struct { int dir, files[COUNT(FILES)]; } cgroups[8];
static struct { int pid, stat, cgroup; } tasks[8];
static int made, born;
static char text[4096];

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void put(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY);

	MUST(write(fd, value, strlen(value)));
	close(fd);
}

static void enter(const char *path)
{
	MUST(mkdir(path, 0755));
	cgroups[made].dir = open(path, O_RDONLY);
	memset(cgroups[made++].files, -1, sizeof(cgroups->files));
}

static void spawn(const char *path)
{
	struct clone_args args = { .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = open(path, O_RDONLY) };
	int pid = syscall(SYS_clone3, &args, sizeof(args));

	MUST(pid);
	while (!pid)
		pause();
	close(args.cgroup);
	tasks[born].pid = pid;
	sprintf(text, "/proc/%d/task/%d/stat", pid, pid);
	tasks[born].stat = open(text, O_RDONLY);
	sprintf(text, "/proc/%d/cgroup", pid);
	tasks[born++].cgroup = open(text, O_RDONLY);
}

static void read_subtree(int may_have_new_files)
{
	cpu_set_t cpus;

	for (int t = 0; t < born; t++) {
		while (pread(tasks[t].stat, text, 256, 0) > 0 && strchr("RD", strchr(text, ')')[2]))
			usleep(300);
		(void)!pread(tasks[t].cgroup, text, sizeof(text), 0);
		sched_getaffinity(tasks[t].pid, sizeof(cpus), &cpus);
	}
	for (int c = 0; c < made; c++)
		for (size_t f = 0; f < COUNT(FILES); f++) {
			int *fd = &cgroups[c].files[f];

			if (*fd < 0 && may_have_new_files)
				*fd = openat(cgroups[c].dir, FILES[f], O_RDONLY);
			if (*fd >= 0 && strstr(FILES[f], ".events"))
				poll(&(struct pollfd){ *fd, POLLPRI }, 1, 0);
			if (*fd >= 0 && pread(*fd, text, sizeof(text), 0) < 0)
				close(*fd), *fd = -1;
		}
}

static void take(const char *verb, const char *path, const char *value)
{
	if (!strcmp(verb, "mkdir"))
		enter(path);
	else if (!strcmp(verb, "rmdir"))
		MUST(rmdir(path));
	else if (!strcmp(verb, "spawn"))
		spawn(value);
	else if (!strcmp(verb, "signal"))
		MUST(kill(tasks[path[1] - 'p'].pid, SIGKILL));
	else if (!strcmp(verb, "reap"))
		MUST(waitpid(tasks[path[0] - 'p'].pid, NULL, 0));
	else if (*value == '$')
		sprintf(text, "%d", tasks[value[1] - 'p'].pid), put(path, text);
	else
		put(path, value);
	read_subtree(!strcmp(verb, "mkdir") || strstr(path, "subtree_control"));
}

/* Prints the seconds that argv[1] programs take in the present cgroup folder. */
int main(int argc, char **argv)
{
	double began = now();

	for (int left = argc > 1 ? atoi(argv[1]) : 0; left; left--) {
		made = born = 0;
		enter("top");
		MUST(chdir("top"));
		put("cgroup.subtree_control", CONTROLLERS);
		read_subtree(1);
		for (size_t step = 0; step < COUNT(STEPS); step++)
			take(STEPS[step][0], STEPS[step][1], STEPS[step][2]);
		MUST(syscall(SYS_close_range, 3, ~0U, 0));
		MUST(chdir("..") ?: rmdir("top"));
	}
	printf("%f\n", now() - began);
}
