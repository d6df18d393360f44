//! A plugin as files: where they are, what their manifest says, and the snapshot that runs.

mod fields;
mod manifest;
mod provides;
mod python_manifest;
pub mod scan;
mod script_manifest;
pub mod sdk;
mod snapshot;
mod source;
pub mod typescript;

pub use self::{
    fields::{fill_config, option_value},
    manifest::{Manifest, Permissions, Protocol, Start},
    provides::{Kind, Provide, full_tool_name},
    python_manifest::script_metadata,
    snapshot::{Snapshot, link_target, too_many_bytes, too_many_files},
    source::{Language, Source, is_generated, is_hidden},
};
