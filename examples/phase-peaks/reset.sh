# Whether this kernel takes the write that the library depends on.
cd /sys/fs/cgroup/rig/cell || exit
stat -c '%A %n' memory.peak
cat memory.peak
echo reset > memory.peak
