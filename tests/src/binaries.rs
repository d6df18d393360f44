use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// One of the workspace's programs, built from the current source. `GATEWAY_BINARY` names another
/// gateway to use, such as an earlier release.
pub fn binary(name: &str) -> PathBuf {
    // Cargo does not build another package's programs for a test.
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(repository()).args(["build", "--workspace", "--quiet"]);
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        assert!(cargo.status().unwrap().success(), "the workspace does not build");
        let running = env::current_exe().unwrap();
        running.ancestors().skip(1).find(|folder| folder.join("gateway").is_file()).unwrap().to_owned()
    });
    match env::var_os("GATEWAY_BINARY") {
        Some(other) if name == "gateway" => other.into(),
        _ => BUILT.join(name),
    }
}
