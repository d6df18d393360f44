//! The protocol's messages, one file a capability.
//!
//! Unknown fields are ignored, and `null` means absent.

mod block;
mod channel;
mod common;
mod hook;
mod host;
mod interceptor;
mod lifecycle;
mod model;
mod observer;
mod policy;
mod realtime;
mod route;
mod slot;
mod tool;

pub use self::{
    block::*, channel::*, common::*, hook::*, host::*, interceptor::*, lifecycle::*, model::*, observer::*,
    policy::*, realtime::*, route::*, slot::*, tool::*,
};

/// Reads `null` as the field's default.
fn or_default<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
