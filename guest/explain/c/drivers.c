/* Opens the node of a driver that the kernel may lack. */
static int open_driver(const char *path)
{
	int fd = open(path, O_RDWR);

	return fd < 0 && (errno == ENOENT || errno == ENODEV || errno == ENXIO) ? lacking(NO_FEATURE, path) : fd;
}

/* Gives the name of the first folder that fits the pattern, and whose file has this text. */
static int find_folder(const char *pattern, const char *file, const char *text)
{
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return -1;
	for (char **path = found.gl_pathv; *path; path++)
		if (!read_file(fmt("%s/%s", *path, file)) && !strcmp(value, text))
			return give_text(strrchr(*path, '/') + 1);
	return -1;
}

/* It is a thread of its owner, or else a kernel thread, and may name itself only once it runs. */
static int find_kernel_worker(const char *prefix, int with_owner)
{
	char *name = with_owner ? fmt("%s%ld", prefix, syscall(SYS_gettid)) : fmt("%s", prefix);
	long long since = now();

	while (find_folder("/proc/self/task/*", "comm", name) && find_folder("/proc/[0-9]*", "comm", name))
		if (!try_again(since))
			return lacking(NO_FEATURE, name);
	return 0;
}

static int start_vhost(int *kept)
{
	int fd = open_driver("/dev/vhost-net");

	if (fd < 0 || ioctl(fd, VHOST_SET_OWNER))
		return close_after(fd, -1);
	*kept = fd;
	return find_kernel_worker("vhost-", 1);
}

static int new_machine(void)
{
	int fd = open_driver("/dev/kvm");

	return fd < 0 ? -1 : close_after(fd, ioctl(fd, KVM_CREATE_VM, 0));
}

/* Newer kernels start the worker only when a CPU is asked to run. */
static int start_kvm(int *kept)
{
	int vm = new_machine(), fd = vm < 0 ? -1 : close_after(vm, ioctl(vm, KVM_CREATE_VCPU, 0));
	struct kvm_run *shared_page;

	if (fd < 0)
		return -1;
	shared_page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (shared_page == MAP_FAILED)
		return close_after(fd, -1);
	shared_page->immediate_exit = 1;
	munmap(shared_page, 4096);
	if (ioctl(fd, KVM_RUN, 0) && errno != EINTR)
		return close_after(fd, -1);
	*kept = fd;
	return find_kernel_worker("kvm-nx-lpage-re", 0);
}

static int start_kvm_pit(int *kept)
{
	struct kvm_pit_config config = { 0 };
	int fd = new_machine();

	if (fd < 0 || ioctl(fd, KVM_CREATE_IRQCHIP, 0) || ioctl(fd, KVM_CREATE_PIT2, &config))
		return close_after(fd, -1);
	*kept = fd;
	return find_kernel_worker("kvm-pit/", 1);
}

/* Has a new ring's thread carry out one request: a read of the file, or else one that does nothing. */
static int start_ring(int *kept, int flags, int cpu, const char *path)
{
	struct io_uring_params params = { .flags = flags, .sq_thread_cpu = cpu, .sq_thread_idle = 600000 };
	int fd = syscall(SYS_io_uring_setup, 1, &params), result;
	struct io_uring_sqe *sqe;
	char *rings;

	if (fd < 0)
		return errno == ENOSYS || errno == EPERM ? lacking(NO_FEATURE, "io_uring") : -1;
	sqe = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQES);
	rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQ_RING);
	if (sqe == MAP_FAILED || rings == MAP_FAILED)
		return close_after(fd, -1);
	sqe->flags = flags ? 0 : IOSQE_ASYNC;
	if (path) {
		sqe->opcode = IORING_OP_READ;
		sqe->len = 4 * MiB;
		sqe->addr = (unsigned long)malloc(sqe->len);
		sqe->fd = open(path, O_RDONLY);
	}
	__atomic_store_n((unsigned int *)(rings + params.sq_off.tail), 1, __ATOMIC_RELEASE);
	if (syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAKEUP, NULL, 0L) < 0)
		return close_after(fd, -1);
	result = ((struct io_uring_cqe *)(rings + params.cq_off.cqes))->res;
	munmap(sqe, 4096);
	munmap(rings, 4096);
	if (result < 0)
		return close_after(fd, fail(-result));
	*kept = fd;
	return find_kernel_worker(flags ? "iou-sqp-" : "iou-wrk-", 1);
}

/* The device lets go of the file when its last descriptor is closed. */
static int attach_loop(int *kept, const char *path, int flags)
{
	struct loop_config config = { .info.lo_flags = LO_FLAGS_AUTOCLEAR | flags };
	int fd = open_driver("/dev/loop-control");
	int index = fd < 0 ? -1 : close_after(fd, ioctl(fd, LOOP_CTL_GET_FREE));

	if (index < 0 || (*kept = open(fmt("/dev/loop%d", index), O_RDWR)) < 0 || (fd = open(path, O_RDWR)) < 0)
		return -1;
	config.fd = fd;
	return close_after(fd, ioctl(*kept, LOOP_CONFIGURE, &config)) ?: give_text(fmt("/dev/loop%d", index));
}

static int add_rdma_link(const char *name, const char *interface, const char *kind)
{
	struct { struct nlmsghdr head; struct { struct nlattr head; char text[16]; } keys[3]; } request = {
		{ sizeof(request), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_NEWLINK), NLM_F_REQUEST | NLM_F_ACK },
		{ { { 20, RDMA_NLDEV_ATTR_DEV_NAME } }, { { 20, RDMA_NLDEV_ATTR_NDEV_NAME } },
		  { { 20, RDMA_NLDEV_ATTR_LINK_TYPE } } },
	};
	struct { struct nlmsghdr head; int code; } reply;
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);

	if (fd < 0)
		return fail(EINVAL);
	strcpy(request.keys[0].text, name);
	strcpy(request.keys[1].text, interface);
	strcpy(request.keys[2].text, kind);
	if (write(fd, &request, sizeof(request)) < 0 || read(fd, &reply, sizeof(reply)) < 0)
		return close_after(fd, -1);
	return close_after(fd, reply.code ? fail(-reply.code) : 0);
}

/* The device lies over a TAP interface, with which it goes. EINVAL means that the kernel has no such driver. */
static int make_rdma_device(int *kept)
{
	struct ifreq tap = { .ifr_name = "repro-rdma", .ifr_flags = IFF_TAP };
	char *name;

	*kept = open_driver("/dev/net/tun");
	if (*kept < 0 || ioctl(*kept, TUNSETIFF, &tap))
		return -1;
	name = fmt("soft%u", if_nametoindex(tap.ifr_name));
	if (add_rdma_link(name, tap.ifr_name, "rxe") && (errno != EINVAL || add_rdma_link(name, tap.ifr_name, "siw")))
		return errno == EINVAL ? lacking(NO_FEATURE, "rxe or siw") : -1;
	return give_text(name);
}

/* Gives the first word of the response, which has room for what a driver adds. */
static int uverbs_command(int fd, int command)
{
	int response[16] = { 0 };
	struct { struct ib_uverbs_cmd_hdr head; __u64 response; } request = {
		{ command, sizeof(request) / 4, sizeof(response) / 4 }, (unsigned long)response,
	};

	return write(fd, &request, sizeof(request)) < 0 ? -1 : response[0];
}

/* A context is one hca_handle, and a protection domain one hca_object. */
static int open_rdma_context(int *kept, const char *device, long long count)
{
	int fd;

	if (find_folder("/sys/class/infiniband_verbs/*", "ibdev", device))
		return lacking(NO_FEATURE, "uverbs");
	fd = open(fmt("/dev/infiniband/%s", value), O_RDWR);
	if (fd < 0 || close_after(uverbs_command(fd, IB_USER_VERBS_CMD_GET_CONTEXT), 0))
		return close_after(fd, -1);
	while (count--)
		if (uverbs_command(fd, IB_USER_VERBS_CMD_ALLOC_PD) < 0)
			return close_after(fd, -1);
	*kept = fd;
	return give_text("");
}
