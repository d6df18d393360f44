//! A plugin's own settings, held to the fields of its manifest.

use clap::Args;
use gateway_protocol::messages::{ConfigField, FieldKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Gateway, Operation, key_value};
use crate::{
    config::literal,
    error::{Error, Result},
    package::Manifest,
    text::did_you_mean,
};

const MASK: &str = "********";

#[derive(Debug, Serialize, Deserialize)]
pub struct FieldView {
    #[serde(flatten)]
    pub field: ConfigField,
    /// As it is written: a `${VARIABLE}` is shown, and a secret is not.
    pub value: Option<String>,
}

#[derive(Args, Serialize, Deserialize)]
pub struct Configure {
    name: String,
    /// Settings to change; write '${VARIABLE}' to keep a secret out of the config. With none, they are listed
    #[arg(value_name = "KEY=VALUE", value_parser = key_value)]
    settings: Vec<(String, String)>,
    /// A setting to take out
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
}

impl Operation for Configure {
    const METHOD: &'static str = "plugin.config";
    type Reply = Vec<FieldView>;

    async fn run(self, gateway: &Gateway) -> Result<Self::Reply> {
        let name = self.name.as_str();
        gateway.host.plugin(name).await?;
        let source = gateway
            .host
            .find_on_disk(name)
            .ok_or_else(|| Error::not_found(format!("`{name}` has no files")))?;
        let (fields, table) = (Manifest::read(&source)?.config, ["plugins", name, "config"]);
        let views = gateway.settings.edit(|editor| {
            for (key, value) in &self.settings {
                editor.set(&table, key, checked(key, value, &fields)?)?;
            }
            self.unset.iter().for_each(|key| _ = editor.remove(&table, key));
            let written = editor.get(&table).and_then(|table| table.as_table_like());
            let undeclared = written.into_iter().flat_map(|table| table.iter()).map(|(key, _)| key);
            let undeclared = undeclared.filter(|key| fields.iter().all(|field| field.key != *key));
            // Nothing says that these are no secrets.
            let undeclared = undeclared.map(|key| ConfigField {
                key: key.into(),
                kind: FieldKind::Secret,
                ..Default::default()
            });
            let view = |field: ConfigField| FieldView {
                value: written.and_then(|it| it.get(&field.key)).map(|it| shown(it, &field)),
                field,
            };
            Ok(fields.iter().cloned().chain(undeclared).map(view).collect())
        })?;
        gateway.host.sync().await;
        // So that the next call has the new settings. A plugin that still lacks one says so in its status.
        _ = gateway.host.outcome(name).await;
        Ok(views)
    }
}

/// A key that is not declared is passed on, unless it looks like a slip for one that is.
fn checked(key: &str, value: &str, fields: &[ConfigField]) -> Result<toml_edit::Value> {
    let Some(field) = fields.iter().find(|field| field.key == key) else {
        return match did_you_mean(key, fields.iter().map(|field| &field.key)) {
            hint if hint.is_empty() => Ok(value.into()),
            hint => Err(Error::invalid(format!("its manifest has no setting `{key}`{hint}"))),
        };
    };
    if field.required && value.is_empty() {
        return Err(Error::invalid(format!("`{key}` is required; give it a value")));
    }
    if field.kind != FieldKind::Select || value.contains("${") {
        return Ok(value.into());
    }
    let options: Vec<_> = field.options.iter().map(|option| option.get("value").unwrap_or(option)).collect();
    let spelt = |option: &Value| option.as_str().map_or_else(|| option.to_string(), Into::into);
    let exact = options.iter().find(|option| spelt(option) == value);
    match exact.or_else(|| options.iter().find(|option| spelt(option).eq_ignore_ascii_case(value))) {
        Some(Value::String(option)) => Ok(literal(option).into()),
        Some(other) => other.to_string().parse().map_err(Error::invalid),
        None => {
            let options = Vec::from_iter(options.into_iter().map(spelt)).join(", ");
            Err(Error::invalid(format!("`{key}` cannot be `{value}`; choose one of {options}")))
        }
    }
}

fn shown(written: &toml_edit::Item, field: &ConfigField) -> String {
    let text = written.as_str().map_or_else(|| written.to_string().trim().into(), str::to_owned);
    let is_reference =
        text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).is_some_and(|it| !it.contains('}'));
    if field.kind == FieldKind::Secret && !is_reference { MASK.into() } else { text }
}
