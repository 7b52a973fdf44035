//! Builds the Landlock ruleset, and enters it and the seccomp filter between `fork` and `exec`.
//!
//! Code runs there only through `unsafe`, and must not allocate or lock: another thread may have
//! held the lock at the fork. So everything is prepared first, and the child only makes system calls.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_no_new_privs};
use seccompiler::BpfProgram;

use super::grants::Grants;
use super::syscalls;

/// Before this, Landlock lets any file be truncated.
const REQUIRED: ABI = ABI::V3;
/// Adds device controls and signals, where the kernel has them.
const WANTED: ABI = ABI::V6;

pub fn on_start(command: &mut Command, grants: &Grants, network: bool) -> Result<(), String> {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let unsupported = "this kernel lacks Landlock ABI 3. It needs Linux 6.2 or later with `landlock` among \
                       its security modules; or remove `sandbox` to run the server unconfined";
    let required = required.handle_access(AccessFs::from_all(REQUIRED)).map_err(|_| unsupported)?;
    let ruleset =
        ruleset(required, grants).map_err(|error| format!("Landlock: {error}"))?.ok_or(unsupported)?;
    let filter = syscalls::filter(network).map_err(|error| format!("seccomp: {error}"))?;
    // SAFETY: `enter` makes only system calls, on memory and a descriptor that the closure owns.
    unsafe { command.pre_exec(move || enter(&ruleset, &filter)) };
    Ok(())
}

fn ruleset(required: Ruleset, grants: &Grants) -> Result<Option<OwnedFd>, RulesetError> {
    let write = AccessFs::from_all(WANTED) & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
    let created = required
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(&grants.list, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(&grants.read, AccessFs::from_read(WANTED)))?
        .add_rules(path_beneath_rules(&grants.write, write))?;
    Ok(created.into())
}

fn enter(ruleset: &OwnedFd, filter: &BpfProgram) -> io::Result<()> {
    allow_own_process_folder(ruleset);
    set_no_new_privs(true)?;
    // Root keeps its way past file modes, which Landlock bounds, and loses every other power.
    let mut sets = capabilities(None)?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= CapabilitySet::DAC_OVERRIDE;
    }
    set_capabilities(None, sets)?;
    // SAFETY: the call takes a descriptor and flags, and touches no memory.
    if unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } != 0 {
        return Err(io::Error::last_os_error());
    }
    seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
}

/// Runtimes read `/proc/self`, which exists only now. The rest of `/proc` shows others' arguments.
fn allow_own_process_folder(ruleset: &OwnedFd) {
    /// The kernel's `landlock_path_beneath_attr`.
    #[repr(C, packed)]
    struct PathBeneath {
        allowed_access: u64,
        parent_fd: i32,
    }
    const RULE_PATH_BENEATH: libc::c_int = 1;

    let Ok(folder) = rustix::fs::open(c"/proc/self", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) else {
        return;
    };
    let allowed_access = (AccessFs::ReadFile | AccessFs::ReadDir).bits();
    let rule = PathBeneath { allowed_access, parent_fd: folder.as_raw_fd() };
    // SAFETY: `rule` has the kernel's layout and outlives the call. A failure only grants less.
    unsafe {
        libc::syscall(libc::SYS_landlock_add_rule, ruleset.as_raw_fd(), RULE_PATH_BENEATH, &raw const rule, 0)
    };
}
