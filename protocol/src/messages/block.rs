use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Base64, or_default};

/// A piece of a presentation. All its text is plain, and a channel must keep it so.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Block {
    Text {
        text: String,
    },
    Table {
        #[serde(default, deserialize_with = "or_default")]
        headers: Vec<String>,
        rows: Vec<Vec<String>>,
    },
    Buttons {
        buttons: Vec<Button>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Button {
    pub label: String,
    /// The text of the message that a click sends.
    pub value: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub name: String,
    pub data: Base64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caption: Option<String>,
}
