//! What a process has used, as the kernel counts it.

use std::time::Duration;

use anyhow::{Context, Result};

/// User and system time of all the process's threads, ended ones included, but not of its children.
/// The clock counts nanoseconds, where `/proc/PID/stat` counts hundredths of a second.
#[cfg(target_os = "linux")]
pub fn processor_time(process: u32) -> Result<Duration> {
    let process = nix::unistd::Pid::from_raw(process.try_into()?);
    Ok(nix::time::clock_getcpuclockid(process)?.now()?.into())
}

#[cfg(not(target_os = "linux"))]
pub fn processor_time(_process: u32) -> Result<Duration> {
    anyhow::bail!("the benchmark runs on Linux only")
}

/// The peak of the process's resident memory.
pub fn peak_memory_kib(process: u32) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the subject has ended")?;
    Ok(peak.trim_end_matches("kB").trim().parse()?)
}
