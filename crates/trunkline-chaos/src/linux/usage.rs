//! What processes use, from /proc.

use std::fs;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, getrlimit, kill_process, pidfd_open, setrlimit,
};

/// A process that this one started, or a descendant of one.
#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    fn read(self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap_or_default()
    }

    fn folder(self, name: &str) -> impl Iterator<Item = fs::DirEntry> {
        fs::read_dir(format!("/proc/{}/{name}", self.0)).into_iter().flatten().flatten()
    }

    /// It may have ended by itself, which is no matter.
    pub fn signal(self, signal: Signal) {
        Pid::from_raw(self.0 as i32).into_iter().for_each(|pid| _ = kill_process(pid, signal));
    }

    /// A handle that never comes to mean another process.
    pub fn hold(self) -> Option<OwnedFd> {
        pidfd_open(Pid::from_raw(self.0 as i32)?, PidfdFlags::empty()).ok()
    }

    pub fn children(self) -> Vec<Self> {
        let lists = self.folder("task").flat_map(|thread| fs::read_to_string(thread.path().join("children")));
        lists
            .flat_map(|list| list.split_whitespace().flat_map(str::parse).map(Self).collect::<Vec<_>>())
            .collect()
    }

    pub fn has_argument(self, wanted: &str) -> bool {
        self.read("cmdline").split('\0').any(|argument| argument == wanted)
    }

    pub fn descriptors(self) -> usize {
        self.folder("fd").count()
    }

    pub fn resident_mib(self) -> f64 {
        let pages: f64 =
            self.read("statm").split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0.0);
        pages * rustix::param::page_size() as f64 / f64::from(1 << 20)
    }

    /// User and system time of all its threads.
    pub fn processor_time(self) -> Duration {
        let stat = self.read("stat");
        let after_name = stat.rsplit(") ").next().unwrap_or_default();
        let ticks: u64 = after_name.split(' ').skip(11).take(2).flat_map(str::parse::<u64>).sum();
        Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32
    }
}

pub fn raise_file_limit() -> std::io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?)
}
