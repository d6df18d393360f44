//! A command that edits the config changes its own keys and nothing else.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use futures_util::future::join_all;
use gateway_tests::Home;

use super::{furnished, words};

const CONFIG: &str = r#"# The whole file.

[plugins.kit]
enabled = true   # why
config = { token = "${T}" } # note

[models.m]
api = 'parrot'
key = "${T}" # from the vault

[agents.a] # the first
default = true
models = ["m"]
system_prompt = "$${T}"

[connections.c]
provider = "chat"
config = { secret = "${T}" } # rotated yearly

# The end.
"#;

#[tokio::test]
async fn a_change_that_would_break_the_config_is_not_written() {
    let home = furnished().with_env("T", "s3cret");
    home.config(CONFIG);
    for (command, cause) in [
        ("model remove m", "`agents.a.models`"),
        ("agent remove a", "connection `c`"),
        ("agent add ../b", "cannot be a name"),
        ("agent set a --model absent", "`absent`"),
        ("model add n --base-url nonsense --model m", "must be a URL"),
    ] {
        home.run(&words(command)).await.assert_failed(1, &["nothing was changed", cause]);
        assert_eq!(home.read("gateway.toml"), CONFIG);
    }
}

#[tokio::test]
async fn commands_run_at_once_lose_no_edit() {
    let home = Home::default();
    let names = ["a", "b", "c", "d", "e", "f"];
    join_all(names.map(async |name| home.ok(&["agent", "add", name]).await)).await;
    assert_eq!(home.json(&["agent", "list"]).await.as_array().unwrap().len(), names.len());
}

#[tokio::test]
async fn a_linked_config_stays_linked_and_keeps_its_mode() {
    let home = Home::default();
    home.write("../dotfiles.toml", "[agents.a]\n");
    let real = home.outside("dotfiles.toml");
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink(&real, home.path("gateway.toml")).unwrap();
    home.ok(&words("agent set a --project acme")).await;
    assert_eq!(fs::read_to_string(&real).unwrap(), "[agents.a]\nproject = \"acme\"\n");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
