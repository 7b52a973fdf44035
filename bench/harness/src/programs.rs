//! Finds, builds or installs the program of each subject.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bench_load::Timing;
use trunkline_testkit::{cargo, find_program, peers, repository};

use crate::rows::{Role, Row, Subject};

const MCP_PROXY: &str = "mcp-proxy@0.6.0";
const INSPECTOR: &str = "@modelcontextprotocol/inspector@2.19.0";

/// Where the programs come from.
#[derive(clap::Args)]
pub struct Sources {
    /// The Cargo profile to build Trunkline in.
    #[arg(long, value_name = "NAME", default_value = "release")]
    profile: String,
    /// Build nothing of Trunkline: take its programs from this folder, laid out like target/release.
    #[arg(long, value_name = "DIR", conflicts_with = "profile")]
    prebuilt: Option<PathBuf>,
    /// A built mcp-proxy 0.6.0 with the feature protocol-2026-07-28. Without it, one is installed beside the peers.
    #[arg(long, value_name = "FILE", env = "TRUNKLINE_MCP_PROXY")]
    mcp_proxy: Option<PathBuf>,
}

/// The paths of the subjects' programs.
pub struct Programs {
    /// The folder of this workspace's binaries.
    bench: PathBuf,
    product: PathBuf,
    mcp_proxy: PathBuf,
    nginx: Option<PathBuf>,
    /// The script of the official Inspector, once it is installed.
    pub inspector: PathBuf,
}

impl Programs {
    /// Makes ready what `work` needs, and takes nginx out of it if there is none. With `everything`, it
    /// builds all of Trunkline's programs, whatever the rows.
    pub fn gather(sources: &Sources, work: &mut [(&Row, Vec<Subject>)], everything: bool) -> Result<Self> {
        let nginx = find_program("nginx");
        if nginx.is_none() && !roles_of(Subject::Nginx, work).is_empty() {
            eprintln!("nginx is left out: install nginx-light to measure it too");
            work.iter_mut().for_each(|(_, subjects)| subjects.retain(|subject| *subject != Subject::Nginx));
        }
        let product = match &sources.prebuilt {
            Some(folder) => std::path::absolute(folder)?,
            None => build_product(&sources.profile, &roles_of(Subject::Trunkline, work), everything)?,
        };
        let proxy_root = peers::folder().join("mcp-proxy");
        let mcp_proxy = sources.mcp_proxy.clone().unwrap_or_else(|| proxy_root.join("bin/mcp-proxy"));
        if sources.mcp_proxy.is_none() && !roles_of(Subject::McpProxy, work).is_empty() {
            install_mcp_proxy(&proxy_root)?;
        }
        let bench = std::env::current_exe()?.parent().context("a program is in a folder")?.to_owned();
        let inspector = peers::folder().join("inspector/node_modules/.bin/mcp-inspector");
        Ok(Self { bench, product, mcp_proxy: std::path::absolute(mcp_proxy)?, nginx, inspector })
    }

    /// It is not among the tests' peers, since it takes 120 MiB.
    pub fn install_inspector(&self) -> Result<()> {
        if self.inspector.exists() {
            return Ok(());
        }
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error", INSPECTOR]);
        succeed(npm.arg("--prefix").arg(peers::folder().join("inspector")).stdout(std::io::stderr()))
    }

    /// Runs the jobs that `filters` choose, each for about `duration`.
    pub fn timings<'a>(
        &self,
        duration: Duration,
        filters: impl Iterator<Item = &'a String>,
    ) -> Result<Vec<Timing>> {
        let mut timings = Command::new(self.product.join("examples/timings"));
        timings.arg(self.path(Subject::Trunkline, Role::Gateway)?).arg(duration.as_millis().to_string());
        let output =
            timings.args(filters).stderr(Stdio::inherit()).output().context("cannot run `timings`")?;
        ensure!(output.status.success(), "`timings` ended with {}", output.status);
        Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?)
    }

    /// The program with which `subject` plays `role`.
    pub fn path(&self, subject: Subject, role: Role) -> Result<PathBuf> {
        let path = match (subject, role) {
            (Subject::Floor, _) => self.bench.join("floor"),
            (Subject::Rmcp, Role::Client) => self.bench.join("rmcp-caller"),
            (Subject::Rmcp, _) => self.bench.join("rmcp-server"),
            (Subject::TowerMcp, _) => self.bench.join("tower-mcp-server"),
            (Subject::McpProxy, _) => self.mcp_proxy.clone(),
            (Subject::Nginx, _) => self.nginx.clone().context("nginx is not installed")?,
            (_, Role::Server) => self.product.join("examples/echo_server"),
            (_, Role::Gateway) => self.product.join("trunkline"),
            (_, Role::Client) => self.product.join("examples/echo_caller"),
        };
        ensure!(path.is_file(), "{} does not exist", path.display());
        Ok(path)
    }
}

fn roles_of(subject: Subject, work: &[(&Row, Vec<Subject>)]) -> BTreeSet<Role> {
    work.iter().filter(|(_, subjects)| subjects.contains(&subject)).map(|(row, _)| row.role).collect()
}

/// Builds the programs for `roles`, and gives the folder that they are in.
fn build_product(profile: &str, roles: &BTreeSet<Role>, everything: bool) -> Result<PathBuf> {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    let all = [
        (Some(Role::Server), "--example=echo_server"),
        (Some(Role::Gateway), "--bin=trunkline"),
        (Some(Role::Client), "--example=echo_caller"),
        (None, "--example=timings"),
    ];
    let wanted = all.iter().filter(|(role, _)| everything || role.is_some_and(|role| roles.contains(&role)));
    if everything || !roles.is_empty() {
        succeed(
            cargo("build").args(["--workspace", "--profile", profile]).args(wanted.map(|(_, target)| target)),
        )?;
    }
    Ok(repository().join(target).join(if profile == "dev" { "debug" } else { profile }))
}

/// Cargo does nothing if this version is already there.
fn install_mcp_proxy(root: &Path) -> Result<()> {
    let mut install = cargo("install");
    install.args([MCP_PROXY, "--locked", "--features=protocol-2026-07-28", "--root"]).arg(root);
    // As in the profile that its own releases are built with.
    succeed(install.env("CARGO_PROFILE_RELEASE_LTO", "fat"))
}

fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "{} ended with {status}", command.get_program().display());
    Ok(())
}
