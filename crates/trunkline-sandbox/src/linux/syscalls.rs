//! The seccomp filter: it closes the ways out that are not files.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

const ALWAYS_REFUSED: [libc::c_long; 22] = [
    // io_uring opens sockets without the system calls that are filtered here.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // Other processes' memory, and the user's kernel keyring.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_perf_event_open,
    libc::SYS_bpf,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // System V and POSIX queues have names that Landlock does not see.
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_open_by_handle_at,
];

/// The bits of a socket's type that are not flags.
const SOCKET_TYPE: u64 = 0xf;

pub fn filter(network: bool) -> Result<BpfProgram, BackendError> {
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = ALWAYS_REFUSED.map(|call| (call, Vec::new())).into();
    // Unix sockets stay closed even with the network: Docker's and the desktop's run commands.
    let not_internet = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| (0, Ne, family as u64));
    refused.insert(libc::SYS_socket, if network { vec![rule(not_internet)?] } else { Vec::new() });
    // One of a pair of datagram sockets can still send to any address.
    let datagrams =
        [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| rule([(1, MaskedEq(SOCKET_TYPE), kind as u64)]));
    let pairs = datagrams.into_iter().chain([rule([(0, Ne, libc::AF_UNIX as u64)])]);
    refused.insert(libc::SYS_socketpair, pairs.collect::<Result<_, _>>()?);
    // These type into the terminal.
    let typing = [libc::TIOCSTI, libc::TIOCLINUX].map(|request| rule([(1, Eq, request as _)]));
    refused.insert(libc::SYS_ioctl, typing.into_iter().collect::<Result<_, _>>()?);

    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    let filter =
        SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(refuse_x32().into_iter().chain(BpfProgram::try_from(filter)?).collect())
}

fn rule<const N: usize>(conditions: [(u8, SeccompCmpOp, u64); N]) -> Result<SeccompRule, BackendError> {
    let conditions = conditions
        .map(|(index, test, value)| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value));
    SeccompRule::new(conditions.into_iter().collect::<Result<_, _>>()?)
}

/// The x32 interface gives every call a second number, under the same architecture.
fn refuse_x32() -> [sock_filter; 3] {
    const X32_BIT: u32 = 0x4000_0000;
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32_BIT),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]
}
