//! Installs the programs that tests compare with or connect to, if they are missing.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// The folders that hold programs: those on the path, and that of a conda environment.
pub fn program_folders(environment: &Path) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).chain([environment.join("bin")]).collect()
}

/// What `find` gives, if need be after conda-forge's `packages` are installed in the environment that it is given, or
/// else after the `apt` commands have run as root.
pub fn found_or_installed<T>(packages: &str, apt: &str, find: impl Fn(&Path) -> Option<T>) -> T {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let environment = std::env::temp_dir().join(format!("iql-test-{}", packages.replace(' ', "-")));
    let installers = [
        format!(r#"micromamba create --yes --prefix "$0" --override-channels --channel conda-forge {packages}"#),
        format!(
            r#"[ "$(id -u)" = 0 ] && as= || as='sudo -n'
               $as sh -c 'export DEBIAN_FRONTEND=noninteractive; apt-get update && {apt}'"#
        ),
    ];
    let install = |script: &String| {
        Command::new("sh").args(["-c", script]).arg(&environment).status().ok().and_then(|_| find(&environment))
    };
    let found = find(&environment).or_else(|| installers.iter().find_map(install));
    found.unwrap_or_else(|| panic!("{packages} is missing and cannot be installed"))
}
