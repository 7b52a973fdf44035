//! Runs PostgreSQL, nginx and three nodes on loopback, and checks what a fleet guarantees.

#[cfg(target_os = "linux")]
mod linux;

fn main() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    return linux::main();
    #[cfg(not(target_os = "linux"))]
    anyhow::bail!("this reads /proc, so it runs on Linux only");
}
