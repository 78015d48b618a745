//! The system calls by what they work on.

use super::system_calls::number;

/// The groups that GDB has, with the newer calls that belong in them.
const GROUPS: [(&str, &str); 7] = [
    (
        "descriptor",
        "close close_range copy_file_range creat dup dup2 dup3 epoll_create epoll_create1 \
         epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 execveat faccessat \
         faccessat2 fadvise64 fallocate fanotify_init fanotify_mark fchdir fchmod fchmodat fchown \
         fchownat fcntl fdatasync fgetxattr finit_module flistxattr flock fremovexattr fsetxattr \
         fstat fstatfs fsync ftruncate futimesat getdents getdents64 inotify_add_watch \
         inotify_init inotify_init1 inotify_rm_watch io_uring_enter io_uring_register \
         io_uring_setup ioctl linkat lseek memfd_create mkdirat mknodat mmap name_to_handle_at \
         newfstatat open open_by_handle_at openat openat2 perf_event_open pidfd_getfd pidfd_open \
         pidfd_send_signal pipe pipe2 poll ppoll pread64 preadv preadv2 pselect6 pwrite64 pwritev \
         pwritev2 read readahead readlinkat readv renameat renameat2 select sendfile setns \
         signalfd signalfd4 splice statx symlinkat sync_file_range syncfs tee timerfd_create \
         timerfd_gettime timerfd_settime unlinkat userfaultfd utimensat vmsplice write writev",
    ),
    (
        "file",
        "access acct chdir chmod chown chroot creat execve execveat faccessat faccessat2 \
         fanotify_mark fchmodat fchownat futimesat getcwd getxattr lchown lgetxattr link linkat \
         listxattr llistxattr lremovexattr lsetxattr lstat mkdir mkdirat mknod mknodat mount \
         name_to_handle_at newfstatat open openat openat2 pivot_root quotactl readlink readlinkat \
         removexattr rename renameat renameat2 rmdir setxattr stat statfs statx swapoff swapon \
         symlink symlinkat truncate umount2 unlink unlinkat uselib utime utimensat utimes",
    ),
    (
        "ipc",
        "msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget",
    ),
    (
        "memory",
        "brk get_mempolicy madvise mbind migrate_pages mincore mlock mlock2 mlockall mmap \
         move_pages mprotect mremap msync munlock munlockall munmap pkey_mprotect process_madvise \
         remap_file_pages set_mempolicy shmat shmdt",
    ),
    (
        "network",
        "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg \
         recvmsg sendfile sendmmsg sendmsg sendto setsockopt shutdown socket socketpair",
    ),
    (
        "process",
        "arch_prctl clone clone3 execve execveat exit exit_group fork rt_tgsigqueueinfo unshare \
         vfork wait4 waitid",
    ),
    (
        "signal",
        "kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo \
         rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd \
         signalfd4 tgkill tkill",
    ),
];

/// The numbers of the calls in the group with this name, in order.
pub fn group(name: &str) -> Option<Vec<i64>> {
    let (_, calls) = GROUPS.iter().find(|(own, _)| *own == name)?;
    let mut numbers: Vec<_> = calls.split(' ').map(number).collect::<Option<_>>()?;
    numbers.sort_unstable();
    Some(numbers)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_member_is_a_system_call() {
        for (name, _) in super::GROUPS {
            assert!(super::group(name).is_some(), "{name}");
        }
    }
}
