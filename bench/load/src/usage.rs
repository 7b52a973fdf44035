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

/// Fails, since only Linux has a clock for another process.
#[cfg(not(target_os = "linux"))]
pub fn processor_time(_process: u32) -> Result<Duration> {
    anyhow::bail!("the benchmark runs on Linux only")
}

/// A figure of the process's memory: `VmRSS` for what is resident now, or `VmHWM` for the peak of that.
pub fn memory_kib(process: u32, figure: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(figure)?.strip_prefix(':'));
    Ok(value.context("the subject has ended")?.trim_end_matches("kB").trim().parse()?)
}
