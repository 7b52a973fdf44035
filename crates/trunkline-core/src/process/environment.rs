use std::ffi::{OsStr, OsString};
use std::process::Command;

/// What a program needs in order to run, find its files and reach the network. Case is ignored.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE",
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "APPDATA", "LOCALAPPDATA", "USERPROFILE", "USERNAME", "HOMEDRIVE", "HOMEPATH", "TEMP", "TMP", "COMSPEC",
    "PATHEXT", "SYSTEMDRIVE", "SYSTEMROOT", "WINDIR", "PROGRAMFILES", "PROGRAMDATA", "PROCESSOR_ARCHITECTURE",
];

/// A command that gets a small base environment and `env`, and none of our other variables.
pub fn clean_command<K: AsRef<OsStr>, V: AsRef<OsStr>>(
    program: impl AsRef<OsStr>,
    env: impl IntoIterator<Item = (K, V)>,
) -> Command {
    let is_inherited = |name: &OsStr| {
        name.as_encoded_bytes().starts_with(b"LC_")
            || INHERITED.iter().any(|known| name.eq_ignore_ascii_case(known))
    };
    // Windows starts only `.exe` files by their bare name, and `npx` is `npx.cmd` there.
    #[cfg(windows)]
    let program = which::which(&program).map_or_else(|_| program.as_ref().to_owned(), Into::into);
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_inherited(name))).envs(env);
    command
}

pub(super) fn path_of(command: &Command) -> OsString {
    let own =
        command.get_envs().find(|(name, _)| name.eq_ignore_ascii_case("PATH")).and_then(|(_, value)| value);
    own.map(OsStr::to_owned).or_else(|| std::env::var_os("PATH")).unwrap_or_default()
}
