#include <dirent.h> /* scandir */
#include <errno.h> /* errno */
#include <fcntl.h> /* open creat */
#include <ftw.h> /* nftw */
#include <glob.h> /* glob */
#include <grp.h> /* setgroups */
#include <linux/bpf.h> /* bpf_attr */
#include <linux/capability.h> /* _LINUX_CAPABILITY_VERSION_3 */
#include <linux/filter.h> /* sock_fprog */
#include <linux/futex.h> /* FUTEX_WAIT */
#include <linux/if_tun.h> /* TUNSETIFF */
#include <linux/io_uring.h> /* io_uring_params */
#include <linux/kvm.h> /* KVM_CREATE_VM */
#include <linux/loop.h> /* loop_config */
#include <linux/mempolicy.h> /* MPOL_BIND MPOL_F_NODE */
#include <linux/netlink.h> /* nlmsghdr */
#include <linux/sched.h> /* clone_args SCHED_DEADLINE SCHED_FLAG_KEEP_ALL */
#include <linux/vhost.h> /* VHOST_SET_OWNER */
#include <mntent.h> /* getmntent */
#include <net/if.h> /* ifreq */
#include <netinet/in.h> /* sockaddr_in */
#include <poll.h> /* poll */
#include <pthread.h> /* pthread_create */
#include <rdma/ib_user_verbs.h> /* ib_uverbs_cmd_hdr */
#include <rdma/rdma_netlink.h> /* RDMA_NL_NLDEV */
#include <sched.h> /* cpu_set_t sched_getcpu setns unshare SCHED_FIFO */
#include <signal.h> /* signal */
#include <stdarg.h> /* va_list */
#include <stdio.h> /* printf */
#include <stdlib.h> /* exit */
#include <string.h> /* strchr */
#include <sys/inotify.h> /* inotify_init1 */
#include <sys/ioctl.h> /* ioctl */
#include <sys/mman.h> /* mmap memfd_create munmap */
#include <sys/mount.h> /* mount umount */
#include <sys/prctl.h> /* prctl */
#include <sys/ptrace.h> /* ptrace */
#include <sys/resource.h> /* setpriority */
#include <sys/socket.h> /* socket socketpair */
#include <sys/stat.h> /* mkdir */
#include <sys/syscall.h> /* syscall */
#include <sys/sysinfo.h> /* sysinfo */
#include <sys/sysmacros.h> /* major makedev */
#include <sys/uio.h> /* readv */
#include <sys/vfs.h> /* statfs */
#include <sys/wait.h> /* waitpid */
#include <sys/xattr.h> /* getxattr setxattr */
#include <time.h> /* clock_gettime */
#include <unistd.h> /* getpid */
