//! Works out what a server may reach, and hands that to the kernel.

mod enforce;
mod grants;
mod launch;
mod packages;
mod runtime;
mod syscalls;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use trunkline_config::settings::SandboxSettings;

use self::grants::Grants;
use self::launch::Launch;
use crate::{Places, Sandbox};

/// These would point a program past its private home, at folders that it cannot open.
const HOME_VARIABLES: [&str; 5] =
    ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"];

pub fn confine(command: &mut Command, settings: &SandboxSettings, places: Places) -> Result<Sandbox, String> {
    let mut launch = Launch::of(command)?;
    let mut grants = Grants::new(&launch, places.state);
    grants.add_settings(settings, places)?;
    packages::resolve(&mut launch, places.state, settings.network)?;
    let (confined, sandbox) = enclose(launch, grants, settings.network)?;
    *command = confined;
    Ok(sandbox)
}

/// The command for `launch`, which can reach `grants`, its runtime and a new private folder.
fn enclose(mut launch: Launch, mut grants: Grants, network: bool) -> Result<(Command, Sandbox), String> {
    runtime::grant(&launch, network, &mut grants)?;
    let private = tempfile::Builder::new()
        .prefix("trunkline-sandbox-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()
        .and_then(|private| furnish(private.path(), &grants).map(|()| private))
        .map_err(|error| format!("cannot make its private folder: {error}. Check TMPDIR"))?;
    grants.write.insert(private.path().into());

    launch.env.retain(|name, _| !HOME_VARIABLES.iter().any(|variable| name == variable));
    let mut command = launch.command();
    command.env("HOME", private.path().join("home"));
    command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, private.path().join("tmp"))));
    enforce::on_start(&mut command, &grants, network)?;
    Ok((command, Sandbox { _private: private }))
}

/// Makes a temporary folder, and a home in which what is granted of the real one has its usual place.
fn furnish(private: &Path, grants: &Grants) -> std::io::Result<()> {
    fs::create_dir(private.join("tmp"))?;
    fs::create_dir(private.join("home"))?;
    for (relative, real) in grants.within_home() {
        let link = private.join("home").join(relative);
        fs::create_dir_all(link.parent().unwrap_or(private))?;
        symlink(real, link)?;
    }
    Ok(())
}
