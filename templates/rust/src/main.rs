use gateway_plugin_sdk::{Host, Plugin, Result};
use schemars::JsonSchema;
use serde::Deserialize;

#[cfg(test)]
mod tests;

/// The operator's settings.
#[derive(Deserialize)]
struct Config {}

#[derive(Deserialize, JsonSchema)]
struct Greet {
    /// Whom to greet.
    name: String,
}

fn main() {
    Plugin::run_with(setup)
}

async fn setup(_config: &'static Config, _host: &'static Host) -> Result<Plugin> {
    Ok(Plugin::new().tool("greet", "Greet someone by name.", |Greet { name }, _| async move {
        Ok(format!("Hello, {name}!"))
    }))
}
