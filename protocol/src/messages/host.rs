//! What a plugin sends to the gateway of its own accord.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use strum::{EnumString, VariantNames};

use super::{Object, is_default, or_default};
use crate::Notification;

/// A line for the plugin's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostLog {
    #[serde(default, deserialize_with = "or_default")]
    pub level: LogLevel,
    pub message: String,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub fields: Object,
}

impl Notification for HostLog {
    const METHOD: &'static str = "host/log";
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    JsonSchema,
    strum::Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum LogLevel {
    Debug,
    #[default]
    Info,
    #[strum(to_string = "warn", serialize = "warning")]
    Warn,
    Error,
}

impl<'de> Deserialize<'de> for LogLevel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let level = String::deserialize(deserializer)?;
        level.parse().map_err(|_| Error::unknown_variant(&level, Self::VARIANTS))
    }
}
