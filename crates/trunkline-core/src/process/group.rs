//! A child and all that it starts, stopped together.

pub(super) use platform::Group;

#[cfg(unix)]
mod platform {
    use std::collections::BTreeSet;
    use std::io::Write;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};
    use std::time::Duration;

    use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
    use tokio::process::Child;

    use crate::sync::Mutex;

    const TERM_TIME: Duration = Duration::from_secs(1);

    /// Reads the list of our groups, and stops them when its input ends. Nothing else can, once we
    /// have been killed outright.
    const REAPER: &str = r#"while read -r line; do groups=$line; done
        [ -n "$groups" ] || exit 0
        sleep 2; for g in $groups; do kill -s TERM -- "-$g"; done
        sleep 1; for g in $groups; do kill -s KILL -- "-$g"; done"#;

    static WATCHED: Mutex<(BTreeSet<i32>, Option<std::process::Child>)> = Mutex::new((BTreeSet::new(), None));

    pub struct Group(Option<Pid>);

    impl Group {
        pub fn isolate(command: &mut Command) {
            command.process_group(0);
        }

        pub fn of(child: &Child) -> Self {
            let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            watch(|groups| groups.extend(leader.map(Pid::as_raw_pid)));
            Self(leader)
        }

        /// A launcher may be gone while the server that it started lives on, so the group is what counts.
        pub async fn stop(self, child: &mut Child) {
            let Some(leader) = self.0 else { return };
            let _ = kill_process_group(leader, Signal::TERM);
            let all_gone = async {
                let _ = child.wait().await;
                while test_kill_process_group(leader).is_ok() {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            };
            if tokio::time::timeout(TERM_TIME, all_gone).await.is_err() {
                let _ = kill_process_group(leader, Signal::KILL);
                let _ = child.kill().await;
            }
            watch(|groups| _ = groups.remove(&leader.as_raw_pid()));
        }
    }

    fn watch(change: impl FnOnce(&mut BTreeSet<i32>)) {
        let (groups, reaper) = &mut *WATCHED.lock();
        change(groups);
        if reaper.is_none() {
            let mut shell = Command::new("/bin/sh");
            shell
                .args(["-c", REAPER])
                .env_clear()
                .env("PATH", "/usr/bin:/bin")
                .current_dir("/")
                .process_group(0);
            *reaper = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        }
        if let Some(input) = reaper.as_mut().and_then(|reaper| reaper.stdin.as_mut()) {
            let line = groups.iter().map(|group| format!("{group} ")).collect::<String>() + "\n";
            let _ = input.write_all(line.as_bytes());
        }
    }
}

#[cfg(not(unix))]
mod platform {
    use std::process::{Command, Stdio};

    use tokio::process::Child;

    pub struct Group(Option<u32>);

    impl Group {
        pub fn isolate(_: &mut Command) {}

        pub fn of(child: &Child) -> Self {
            Self(child.id())
        }

        pub async fn stop(self, child: &mut Child) {
            if let (Some(id), Ok(None)) = (self.0, child.try_wait()) {
                let mut tree = tokio::process::Command::new("taskkill");
                let _ = tree.args(["/T", "/F", "/PID", &id.to_string()]).stdout(Stdio::null()).status().await;
            }
            let _ = child.kill().await;
        }
    }
}
